//! The page's files, which are inside the binary.

use axum::http::HeaderName;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{Html, IntoResponse};
use uuid::Uuid;

use crate::LabError;
use crate::admin::extract::Name;
use crate::fields::excerpt;

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../page/", $name)))),*] };
}

const DOCUMENT: &str = include_str!("../../../page/index.html");
const FILES: &[(&str, &str)] = files![
    "api.js",
    "content.js",
    "dom.js",
    "findings.js",
    "format.js",
    "forms.js",
    "groups.js",
    "main.js",
    "overview.js",
    "page.css",
    "panel.js",
    "partitions.js",
    "record.js",
    "records.js",
    "requests.js",
    "rules.js",
    "schemas.js",
    "truncate.js",
    "view.js",
    "widgets.js",
    "write.js",
];
const COMMON_HEADERS: [(HeaderName, &str); 3] =
    [(CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "no-referrer"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];

pub(super) async fn document() -> impl IntoResponse {
    let nonce = Uuid::new_v4().simple().to_string();
    // Trusted types make the browser refuse any string that the script might pass as markup.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    );
    ([(CONTENT_SECURITY_POLICY, policy)], COMMON_HEADERS, Html(DOCUMENT.replace("{nonce}", &nonce)))
}

pub(super) async fn file(Name(name): Name) -> Result<impl IntoResponse, LabError> {
    let Some(&(_, text)) = FILES.iter().find(|(known, _)| *known == name) else {
        return Err(LabError::NotFound(format!("there is no route /page/{}", excerpt(&name))));
    };
    let kind = if name.ends_with(".css") { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" };
    Ok(([(CONTENT_TYPE, kind)], COMMON_HEADERS, text))
}

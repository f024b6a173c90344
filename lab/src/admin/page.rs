//! The web page: one document that asks for nothing but the admin API.

use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::response::{Html, IntoResponse};
use uuid::Uuid;

const DOCUMENT: &str = include_str!("../../page/index.html");
const STYLE: &str = include_str!("../../page/page.css");
const SCRIPT: &str = concat!(include_str!("../../page/parts.js"), include_str!("../../page/page.js"));

pub(super) async fn serve() -> impl IntoResponse {
    let nonce = Uuid::new_v4().simple();
    // Trusted types make the browser refuse any string that the script might pass as markup.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    );
    let document = DOCUMENT
        .replacen("<!-- style -->", &format!("<style nonce=\"{nonce}\">\n{STYLE}</style>"), 1)
        .replacen("<!-- script -->", &format!("<script type=\"module\" nonce=\"{nonce}\">\n{SCRIPT}</script>"), 1);
    let fixed = [(CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "no-referrer"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    ([(CONTENT_SECURITY_POLICY, policy)], fixed, Html(document))
}

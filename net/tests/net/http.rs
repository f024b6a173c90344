use axum::Router;
use axum::routing::any;
use lowmark_net::http::{HttpClient, HttpError, ServeOptions, serve};
use lowmark_net::security::{ClientSecurity, Security};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::security::Identity;

struct Server {
    address: String,
    shutdown: CancellationToken,
    task: JoinHandle<()>,
}

impl Server {
    async fn start(options: ServeOptions) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, shutdown) = (listener.local_addr().unwrap().to_string(), CancellationToken::new());
        let router = Router::new().route("/", any(async || "true"));
        Self { address, task: tokio::spawn(serve(listener, || router, options, shutdown.clone())), shutdown }
    }

    async fn secured(settings: Vec<(&str, &str)>) -> (Self, Security) {
        let security = Security::from_settings(settings).unwrap();
        (Self::start(ServeOptions { security: security.clone(), ..ServeOptions::default() }).await, security)
    }

    async fn get(&self, settings: &[(&str, &str)]) -> Result<serde_json::Value, HttpError> {
        HttpClient::new(&self.address, ClientSecurity::from_settings(settings.iter().copied()).unwrap()).get("/").await
    }

    /// A connection that has had one answer and is still open.
    async fn open_connection(&self) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).await.unwrap();
        socket.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
        socket.read_u8().await.unwrap();
        socket
    }

    async fn reply_to(&self, headers: &str) -> String {
        let (mut socket, mut reply) = (TcpStream::connect(&self.address).await.unwrap(), String::new());
        socket
            .write_all(format!("POST / HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n").as_bytes())
            .await
            .unwrap();
        socket.read_to_string(&mut reply).await.unwrap();
        reply
    }
}

#[tokio::test]
async fn another_site_is_refused_by_its_origin_or_by_its_host() {
    let server = Server::start(ServeOptions { allowed_hosts: vec!["lowmark".into()], ..ServeOptions::default() }).await;
    for (headers, status) in [
        ("Host: localhost:1", "200"),
        ("Host: [::1]:1\r\nOrigin: http://[::1]:1", "200"),
        ("Host: LowMark:1\r\nOrigin: http://lowmark:1", "200"),
        ("Host: localhost:1\r\nOrigin: http://localhost:2", "403"),
        ("Host: localhost:1\r\nOrigin: https://site.example", "403"),
        ("Host: localhost:1\r\nOrigin: null", "403"),
        ("Host: site.example:1\r\nOrigin: http://site.example:1", "403"),
        ("Host: localhost.site.example", "403"),
        ("Host: 127.0.0.1.site.example", "403"),
    ] {
        assert_eq!(&server.reply_to(headers).await[9..12], status, "{headers}");
    }
    assert!(server.reply_to("Host: broker").await.contains("http.allowed.hosts"));
}

#[tokio::test]
async fn a_connection_over_the_limit_is_closed_at_once() {
    let server = Server::start(ServeOptions { max_connections: 1, ..ServeOptions::default() }).await;
    let mut first = server.open_connection().await;
    assert!(matches!(server.get(&[]).await, Err(HttpError::Transport { .. })));
    first.shutdown().await.unwrap();
    first.read_to_end(&mut Vec::new()).await.unwrap();
    assert_eq!(server.get(&[]).await.unwrap(), true);
}

#[tokio::test]
async fn shutdown_closes_open_connections() {
    let server = Server::start(ServeOptions::default()).await;
    let mut open = server.open_connection().await;
    server.shutdown.cancel();
    server.task.await.unwrap();
    let closing = tokio::time::timeout(std::time::Duration::from_secs(20), open.read_to_end(&mut Vec::new())).await;
    assert!(closing.is_ok());
}

#[tokio::test]
async fn tls_and_a_password_are_both_needed_when_both_are_on() {
    let (own, stranger) = (Identity::new(), Identity::new());
    let (server, _) = Server::secured([own.keystore(), vec![("sasl.users", "alice:secret")]].concat()).await;
    let (trust, user) = (("ssl.ca.pem", own.certificate.as_str()), ("sasl.username", "alice"));
    let password = ("sasl.password", "secret");
    assert_eq!(server.get(&[trust, user, password]).await.unwrap(), true);
    for settings in [&[trust][..], &[trust, user, ("sasl.password", "guess")]] {
        assert!(matches!(server.get(settings).await, Err(HttpError::Refused { status: 401, .. })));
    }
    for settings in [&[user, password][..], &[("ssl.ca.pem", &stranger.certificate), user, password]] {
        assert!(matches!(server.get(settings).await, Err(HttpError::Transport { .. })));
    }
}

#[tokio::test]
async fn mutual_tls_admits_listed_clients_and_the_broker_itself() {
    let (own, client, stranger, expired) =
        (Identity::new(), Identity::new(), Identity::new(), Identity::valid_until(2001));
    let listed = format!("{}{}", client.certificate, expired.certificate);
    let demand = vec![("ssl.client.auth", "required"), ("ssl.truststore.certificates", listed.as_str())];
    let (server, security) = Server::secured([own.keystore(), demand].concat()).await;
    let trust = vec![("ssl.ca.pem", own.certificate.as_str())];
    assert!(server.get(&[client.keystore(), trust.clone()].concat()).await.is_ok());
    for keystore in [Vec::new(), stranger.keystore(), expired.keystore()] {
        assert!(server.get(&[keystore, trust.clone()].concat()).await.is_err());
    }

    assert!(HttpClient::new(&server.address, security.internal_client()).get("/").await.is_ok());
    let (impostor, _) = Server::secured(stranger.keystore()).await;
    assert!(HttpClient::new(&impostor.address, security.internal_client()).get("/").await.is_err());
}

#[tokio::test]
async fn a_trusted_certificate_must_also_name_the_host() {
    let own = Identity::new();
    let (mut server, _) = Server::secured(own.keystore()).await;
    server.address = server.address.replace("127.0.0.1", "localhost");
    let trust = ("ssl.ca.pem", own.certificate.as_str());
    assert!(server.get(&[trust]).await.is_err());
    assert!(server.get(&[trust, ("ssl.endpoint.identification.algorithm", "none")]).await.is_ok());
}

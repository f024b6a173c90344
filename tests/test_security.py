"""TLS and SASL with real clients, and that gRPC and HTTP offer no way round them."""

import asyncio
import base64
import datetime
import ipaddress
import json
import ssl
import subprocess
import time
from types import SimpleNamespace

import aiokafka
import grpc
import kafka
import pytest
import requests
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialDeletion,
    UserScramCredentialUpsertion,
)
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12
from grpc_health.v1 import health_pb2, health_pb2_grpc

from fidelity.wire import Api, Connection, pack, string
from harness import run_lowmark, wait_until
from harness.kafka import produce, read_to_end
from harness.paths import program
from harness.wait import PATIENCE_S

MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
USERS = {"sasl.users": "alice:secret"}
GRPC_METHODS = [
    "lowmark.v1.Log/GetOffsets",
    "lowmark.v1.Log/Subscribe",
    "grpc.health.v1.Health/Check",
    "grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
]


def issue(folder, name, authority=None, host="127.0.0.1"):
    """Writes a key followed by its certificate, which `authority` signs; without one it is an authority itself."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signer = authority or SimpleNamespace(key=key, subject=subject)
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = (
        x509.CertificateBuilder(signer.subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - day)
        .not_valid_after(now + day)
        .add_extension(x509.BasicConstraints(ca=authority is None, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(True, *[False] * 4, authority is None, *[False] * 3), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.key.public_key()), critical=False)
    )
    if host:
        builder = builder.add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(host))]), False
        )
    certificate = builder.sign(signer.key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    made = SimpleNamespace(
        key=key, subject=subject, certificate=certificate, key_pem=key_pem, pem=certificate.public_bytes(pem)
    )
    made.path = str(folder / f"{name}.pem")
    (folder / f"{name}.pem").write_bytes(key_pem + made.pem if authority else made.pem)
    return made


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    ca = issue(folder, "ca")
    server = issue(folder, "server", ca)
    tls = {"ssl.keystore.type": "PEM", "ssl.keystore.location": server.path}
    return SimpleNamespace(
        ca=ca,
        server=server,
        client=issue(folder, "client", ca),
        stranger=issue(folder, "stranger", issue(folder, "other-ca")),
        tls=tls,
        mutual_tls=tls | {"ssl.client.auth": "required", "ssl.truststore.location": ca.path},
    )


def login(mechanism, password="secret", protocol="SASL_PLAINTEXT"):
    return {
        "security.protocol": protocol,
        "sasl.mechanisms": mechanism,
        "sasl.username": "alice",
        "sasl.password": password,
    }


def over_tls(pki, identity=None):
    shown = {"ssl.key.location": identity.path, "ssl.certificate.location": identity.path} if identity else {}
    return {"security.protocol": "SSL", "ssl.ca.location": pki.ca.path} | shown


def assert_round_trip(broker, config):
    (offset,) = produce(broker, "t", [b"hello"], config=config)
    assert [message.value() for message in read_to_end(broker, "t", offset=offset, config=config)] == [b"hello"]


def first_error(broker, config):
    """What librdkafka reports when it tries to write."""
    errors = []
    producer = Producer({"bootstrap.servers": broker.kafka, "error_cb": errors.append} | config)
    producer.produce("t", b"unwelcome")
    wait_until(lambda: producer.poll(0.05) >= 0 and errors, "the producer's error")
    producer.purge()
    return errors[0]


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_confluent_kafka_logs_in_over_tls_with_the_right_password_only(start_broker, pki, mechanism):
    broker = start_broker(topics=["t"], settings=USERS | pki.tls)
    error = first_error(broker, over_tls(pki) | login(mechanism, "guess", "SASL_SSL"))
    assert error.code() == KafkaError._AUTHENTICATION
    assert ("Invalid username or password" if mechanism == "PLAIN" else "invalid credentials") in error.str()
    assert_round_trip(broker, over_tls(pki) | login(mechanism, protocol="SASL_SSL"))


@pytest.mark.parametrize("handshake_version", [0, 1])
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_kcat_logs_in_with_bare_and_with_wrapped_tokens(start_broker, mechanism, handshake_version):
    caps = {"api.max.versions": "SaslHandshake:0,SaslAuthenticate:-1"} if handshake_version == 0 else {}
    broker = start_broker(topics=["t"], settings=USERS | caps)

    def list_topics(password, seconds):
        options = [word for key, value in login(mechanism, password).items() for word in ("-X", f"{key}={value}")]
        command = [program("kcat"), "-b", broker.kafka, "-L", "-m", str(seconds), *options]
        return subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE_S, check=False).stdout

    assert 'topic "t"' in list_topics("secret", PATIENCE_S)
    assert 'topic "t"' not in list_topics("guess", 1)
    wait_until(lambda: "Authentication failed" in broker.stderr, "the refusal in the log")


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_the_pure_python_clients_log_in(start_broker, pki, mechanism):
    broker = start_broker(topics=["t"], settings=USERS | pki.tls)
    options = {
        "bootstrap_servers": broker.kafka,
        "security_protocol": "SASL_SSL",
        "ssl_context": ssl.create_default_context(cafile=pki.ca.path),
        "sasl_mechanism": mechanism,
        "sasl_plain_username": "alice",
        "sasl_plain_password": "secret",
    }
    producer = kafka.KafkaProducer(**options)
    assert producer.send("t", b"first").get(PATIENCE_S).offset == 0
    producer.close()

    async def send():
        async with aiokafka.AIOKafkaProducer(**options) as producer:
            return await producer.send_and_wait("t", b"second")

    assert asyncio.run(send()).offset == 1


def test_a_mechanism_that_is_not_enabled_is_refused_with_those_that_are(start_broker):
    jaas = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";'
    settings = {"sasl.enabled.mechanisms": "PLAIN", "listener.name.sasl_plaintext.plain.sasl.jaas.config": jaas}
    broker = start_broker(topics=["t"], settings=settings)
    assert "supported mechanisms: PLAIN" in first_error(broker, login("SCRAM-SHA-256")).str()
    assert_round_trip(broker, login("PLAIN"))


def test_a_client_that_does_not_log_in_writes_nothing(start_broker):
    broker = start_broker(topics=["t"], settings=USERS)
    first_error(broker, {})
    wait_until(lambda: "this broker requires SASL" in broker.stderr, "the refusal in the log")
    assert produce(broker, "t", [b"first"], config=login("PLAIN")) == [0]


def test_mutual_tls_admits_only_certificates_from_the_truststore(start_broker, pki):
    broker = start_broker(topics=["t"], settings=pki.mutual_tls)
    for config in [{}, over_tls(pki), over_tls(pki, pki.stranger)]:
        first_error(broker, config)
    assert produce(broker, "t", [b"first"], config=over_tls(pki, pki.client)) == [0]
    assert_round_trip(broker, over_tls(pki, pki.client))


def grpc_status(broker, method, credentials=None, password=None):
    """The status of a call with one empty message, which to `lowmark.v1.Log` names an unknown topic."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    metadata = [("authorization", "Basic " + base64.b64encode(f"alice:{password}".encode()).decode())]
    secure = credentials and grpc.secure_channel(broker.rpc, credentials, options)
    with secure or grpc.insecure_channel(broker.rpc, options) as channel:
        call = channel.unary_stream(f"/{method}")(b"", timeout=PATIENCE_S, metadata=metadata if password else None)
        try:
            list(call)
        except grpc.RpcError as error:
            return error.code()
        return grpc.StatusCode.OK


def http(method, url, **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.request(method, url, timeout=PATIENCE_S, **options)


def http_urls(broker):
    return [broker.admin + path for path in ("/", "/metrics", "/v1/requests")] + [broker.registry + "/subjects"]


def test_grpc_and_http_need_the_password_too(start_broker):
    broker = start_broker(settings=USERS)
    for method in GRPC_METHODS:
        for password in [None, "guess"]:
            assert grpc_status(broker, method, password=password) == grpc.StatusCode.UNAUTHENTICATED
    assert grpc_status(broker, GRPC_METHODS[0], password="secret") == grpc.StatusCode.NOT_FOUND
    for url in http_urls(broker):
        statuses = [http("GET", url, auth=auth).status_code for auth in [None, ("alice", "guess"), ("alice", "secret")]]
        assert statuses == [401, 401, 200], url


def test_grpc_and_http_need_the_client_certificate_too(start_broker, pki):
    broker = start_broker(settings=pki.mutual_tls)

    def showing(identity):
        return grpc.ssl_channel_credentials(pki.ca.pem, identity and identity.key_pem, identity and identity.pem)

    for credentials in [None, showing(None), showing(pki.stranger)]:
        assert grpc_status(broker, GRPC_METHODS[0], credentials) == grpc.StatusCode.UNAVAILABLE
    with grpc.secure_channel(broker.rpc, showing(pki.client), [("grpc.enable_http_proxy", 0)]) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=PATIENCE_S)
        assert health.status == health.SERVING

    for url in http_urls(broker):
        assert http("GET", url, verify=pki.ca.path, cert=pki.client.path).status_code == 200
        for target, cert in [(url.replace("https", "http"), None), (url, None), (url, pki.stranger.path)]:
            with pytest.raises(requests.ConnectionError):
                http("GET", target, verify=pki.ca.path, cert=cert)


def test_the_registry_reaches_its_log_with_everything_on(start_broker, pki, transport):
    chosen = {"schema.registry.transport": transport, "sasl.enabled.mechanisms": "SCRAM-SHA-512"}
    broker = start_broker(settings=USERS | pki.mutual_tls | chosen)
    options = {"verify": pki.ca.path, "cert": pki.client.path, "auth": ("alice", "secret")}
    reply = http("POST", broker.registry + "/subjects/s/versions", json={"schema": '"string"'}, **options)
    assert reply.json()["id"] == 1


def test_a_standalone_registry_logs_in_to_its_log_and_has_users_of_its_own(start_broker, start_registry, pki):
    broker = start_broker(settings=USERS | pki.tls)
    own = {f"listener.name.registry.{key}": value for key, value in (pki.tls | {"sasl.users": "bob:pw"}).items()}
    settings = over_tls(pki) | login("PLAIN", protocol="SASL_SSL") | own
    _, url = start_registry(broker, *(f"--set={key}={value}" for key, value in settings.items()))

    def register(auth):
        return http("POST", url + "/subjects/s/versions", json={"schema": '"string"'}, verify=pki.ca.path, auth=auth)

    assert [register(auth).status_code for auth in [None, ("alice", "secret"), ("bob", "pw")]] == [401, 401, 200]


def test_half_configured_security_stops_the_start():
    done = run_lowmark("serve", "--free-ports", "--set", "listeners=SASL_SSL://:0", check=False)
    assert done.returncode != 0
    assert "ssl.keystore.location" in done.stderr


def principals(broker, api="Produce", **options):
    return {entry["principal"] for entry in http("GET", f"{broker.admin}/v1/requests?api={api}", **options).json()}


@pytest.mark.parametrize(
    ("rules", "expected"), [("DEFAULT", "CN=client"), ("RULE:^O=(.*)$/x/,RULE:^CN=(.*)$/$1s/U", "CLIENTS")]
)
def test_a_client_certificate_names_the_principal(start_broker, pki, rules, expected):
    broker = start_broker(topics=["t"], settings=pki.mutual_tls | {"ssl.principal.mapping.rules": rules})
    produce(broker, "t", [b"hello"], config=over_tls(pki, pki.client))
    grpc_status(broker, GRPC_METHODS[0], grpc.ssl_channel_credentials(pki.ca.pem, pki.client.key_pem, pki.client.pem))
    for api in ("Produce", "rpc.GetOffsets"):
        assert principals(broker, api, verify=pki.ca.path, cert=pki.client.path) == {f"User:{expected}"}


def test_pkcs12_stores_of_openssl_and_keytool_are_read(start_broker, pki, tmp_path):
    keystore, truststore = tmp_path / "server.p12", tmp_path / "trust.jks"
    encryption = serialization.BestAvailableEncryption("pässword".encode())
    keystore.write_bytes(
        pkcs12.serialize_key_and_certificates(
            b"s", pki.server.key, pki.server.certificate, [pki.ca.certificate], encryption
        )
    )
    keytool = [program("keytool"), "-importcert", "-noprompt", "-storepass", "changeit"]
    subprocess.run([*keytool, "-file", pki.ca.path, "-keystore", truststore], check=True, capture_output=True)
    settings = {
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": str(keystore),
        "ssl.keystore.password": "pässword",
    }
    settings |= {
        "ssl.truststore.location": str(truststore),
        "ssl.truststore.password": "changeit",
        "ssl.client.auth": "required",
    }
    assert_round_trip(start_broker(topics=["t"], settings=settings), over_tls(pki, pki.client))

    done = run_lowmark("serve", "--free-ports", "--set", f"ssl.keystore.location={keystore}", check=False)
    assert "the password is wrong or missing" in done.stderr

    damaged = bytearray(keystore.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    keystore.write_bytes(damaged)
    done = run_lowmark("serve", "--free-ports", *(f"--set={key}={settings[key]}" for key in settings), check=False)
    assert "fails its integrity check" in done.stderr


def test_a_key_file_above_the_limit_is_refused_and_not_cut(pki, tmp_path):
    (tmp_path / "large.pem").write_bytes(pki.server.key_pem + pki.server.pem + b"\n" * (16 << 20))
    done = run_lowmark("topics", "-b", "127.0.0.1:0", "-X", f"ssl.keystore.location={tmp_path}/large.pem", check=False)
    assert "larger than the limit" in done.stderr


def test_a_certificate_with_its_name_only_in_cn_is_explained(start_broker, pki, tmp_path):
    broker = start_broker(settings={"ssl.keystore.location": issue(tmp_path, "127.0.0.1", pki.ca, host=None).path})
    done = run_lowmark(
        "topics", "-b", broker.kafka, "-X", f"ssl.ca.location={pki.ca.path}", "--timeout", 5, check=False
    )
    assert "a name in its CN alone is not enough" in done.stderr


def test_a_scram_user_made_through_the_api_logs_in_until_it_is_deleted(start_broker):
    broker = start_broker(topics=["t"], settings=USERS, durable=True)
    bob = login("SCRAM-SHA-512", "new") | {"sasl.username": "bob"}

    def alter(change):
        admin = AdminClient({"bootstrap.servers": broker.kafka} | login("PLAIN"))
        admin.alter_user_scram_credentials([change])["bob"].result(PATIENCE_S)
        described = admin.describe_user_scram_credentials().result(PATIENCE_S)
        return {name: [info.iterations for info in user.scram_credential_infos] for name, user in described.items()}

    assert alter(
        UserScramCredentialUpsertion("bob", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 5000), b"new")
    ) == {"bob": [5000]}
    broker.crash_and_restart()
    assert_round_trip(broker, bob)
    for wrong in [{"sasl.password": "guess"}, {"sasl.mechanisms": "SCRAM-SHA-256"}]:
        assert first_error(broker, bob | wrong).code() == KafkaError._AUTHENTICATION
    assert alter(UserScramCredentialDeletion("bob", ScramMechanism.SCRAM_SHA_512)) == {}
    assert first_error(broker, bob).code() == KafkaError._AUTHENTICATION


def authenticate(link, token, mechanism="PLAIN"):
    """Returns the error code, the broker's token and the session's lifetime."""
    if mechanism:
        assert link.call(17, 1, string(mechanism)).take("h") == 0
    reply = link.call(36, 1, pack("i", len(token)) + token)
    error, _ = reply.take("h"), reply.string()
    return error, reply.read(reply.take("i")), reply.take("q")


def bearer(signature="", **claims):
    parts = [
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({"alg": "none"}, claims)
    ]
    return f"n,,\x01auth=Bearer {'.'.join(parts)}.{signature}\x01\x01".encode()


def test_librdkafka_logs_in_with_an_unsecured_token(start_broker, transport):
    broker = start_broker(
        topics=["t"], settings={"sasl.enabled.mechanisms": "OAUTHBEARER", "schema.registry.transport": transport}
    )
    config = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanisms": "OAUTHBEARER"}
    produce(
        broker,
        "t",
        [b"hello"],
        config=config | {"enable.sasl.oauthbearer.unsecure.jwt": True, "sasl.oauthbearer.config": "principal=carol"},
    )
    assert principals(broker) == {"User:carol"}
    assert http("POST", broker.registry + "/subjects/s/versions", json={"schema": '"string"'}).json()["id"] == 1


def test_a_token_must_be_current_unsigned_and_in_scope(start_broker):
    jaas = 'OAuthBearerLoginModule required unsecuredValidatorRequiredScope="read";'
    broker = start_broker(settings={"sasl.enabled.mechanisms": "OAUTHBEARER", "sasl.jaas.config": jaas})
    good = {"sub": "carol", "exp": time.time() + 3600, "scope": ["read"]}
    with Connection(broker.kafka) as link:
        error, challenge, lifetime_ms = authenticate(link, bearer(**good), "OAUTHBEARER")
        assert (error, challenge, 0 < lifetime_ms <= 3_600_000) == (0, b"", True)
    for flaw in [{"exp": 1}, {"sub": " "}, {"scope": "write"}, {"signature": "x"}]:
        with Connection(broker.kafka) as link:
            assert b"status" in authenticate(link, bearer(**good | flaw), "OAUTHBEARER")[1]
            assert authenticate(link, b"\x01", None)[0] == KafkaError.SASL_AUTHENTICATION_FAILED


def test_a_session_is_renewed_by_the_same_user_only_and_ends_otherwise(start_broker):
    settings = {"sasl.users": "alice:pw,bob:pw", "connections.max.reauth.ms": "200"}
    broker = start_broker("--kafka-version", "4.4", topics=["t"], settings=settings)
    with Connection(broker.kafka) as link:
        assert [authenticate(link, b"\0alice\0pw") for _ in range(2)] == [(0, b"", 200)] * 2
        assert authenticate(link, b"\0bob\0pw")[0] == KafkaError.SASL_AUTHENTICATION_FAILED
    with Connection(broker.kafka) as link:
        authenticate(link, b"\0alice\0pw")
        with pytest.raises(ConnectionError):
            wait_until(lambda: not link.call(Api.API_VERSIONS, 0, b""), "the end of the session")


def test_a_grpc_request_that_cannot_be_parsed_is_an_internal_error(broker):
    with (
        grpc.insecure_channel(broker.rpc, [("grpc.enable_http_proxy", 0)]) as channel,
        pytest.raises(grpc.RpcError) as failed,
    ):
        channel.unary_unary(f"/{GRPC_METHODS[0]}")(b"\xff", timeout=PATIENCE_S)
    assert failed.value.code() == grpc.StatusCode.INTERNAL


def test_the_command_line_trusts_the_systems_authorities(start_broker, pki, monkeypatch, tmp_path):
    broker = start_broker(settings=pki.tls)
    command = ["topics", "-b", broker.kafka, "-X", "security.protocol=SSL"]
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", pki.ca.path)
    run_lowmark(*command)
    monkeypatch.setenv("SSL_CERT_FILE", issue(tmp_path, "unrelated").path)
    assert "UnknownIssuer" in run_lowmark(*command, check=False).stderr
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    assert "the system's authorities were not found" in run_lowmark(*command, check=False).stderr

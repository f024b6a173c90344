"""TLS and SASL with real clients, and that gRPC and HTTP offer no way round them."""

import asyncio
import base64
import datetime
import ipaddress
import ssl
import subprocess
from types import SimpleNamespace

import aiokafka
import grpc
import kafka
import pytest
import requests
from confluent_kafka import KafkaError, Producer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from grpc_health.v1 import health_pb2, health_pb2_grpc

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


def issue(folder, name, authority=None):
    """Writes a key followed by its certificate, which `authority` signs; without one it is an authority itself."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signer = authority or SimpleNamespace(key=key, subject=subject)
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(signer.subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - day)
        .not_valid_after(now + day)
        .add_extension(x509.BasicConstraints(ca=authority is None, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(True, *[False] * 4, authority is None, *[False] * 3), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.key.public_key()), critical=False)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
        .sign(signer.key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    made = SimpleNamespace(key=key, subject=subject, key_pem=key_pem, pem=certificate.public_bytes(pem))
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

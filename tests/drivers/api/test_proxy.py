"""The api driver behind a proxy, to a host that only the proxy can reach."""

import base64
import datetime
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from split_merge.drivers.api import client
from split_merge.drivers.http import proxy_for
from tests.drivers.api.scripts import at_once
from tests.support.providers import Providers, _OpenAIHandler

HOST = "models.invalid"
LOGIN = "me:made-up-proxy-password"


@pytest.fixture
def certificate(repo):
    """A file with a key and a self-signed certificate for the host."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={HOST}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), False).sign(key, hashes.SHA256())
    pem, path = serialization.Encoding.PEM, repo.beside / "host.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + signed.public_bytes(pem))
    return path


@pytest.fixture
def through_proxy(repo, certificate, monkeypatch):
    """The proxy wants a login, and then plays the host itself."""
    monkeypatch.setattr(client, "RETRY_PAUSES", ())
    repo.commit({"a.py": "old\n"})
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)

    class Proxy(_OpenAIHandler):
        def admits(self):
            if self.headers["proxy-authorization"] == f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
                return True
            self.rfile.read(int(self.headers["content-length"] or 0))
            return self.send_error(407)

        def do_CONNECT(self):
            if self.admits():
                self.send_response(200)
                self.end_headers()
                with context.wrap_socket(self.connection, server_side=True) as tunnel:
                    _OpenAIHandler(tunnel, self.client_address, self.server)

        def do_POST(self):
            if self.admits():
                self.path = self.path.removeprefix(f"http://{HOST}")
                super().do_POST()

    def run(model, scheme, login=LOGIN, trusted=certificate):
        with Providers(at_once) as server:
            server.RequestHandlerClass = Proxy
            environ = {name: value.replace(server.url, f"{scheme}://{HOST}") for name, value in server.env.items()}
            environ |= {
                f"{scheme.upper()}_PROXY": server.url.replace("//", f"//{login}@"),
                "SSL_CERT_FILE": str(trusted),
            }
            return repo.run(driver="api", model=model, environ=environ, select={"everything": True}), server.heard

    return run


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_run_goes_through_a_proxy(through_proxy, model, scheme):
    result, (talk,) = through_proxy(model, scheme)
    assert (result.passed, talk.headers["host"]) == (True, HOST)
    assert ("proxy-authorization" in talk.headers) == (scheme == "http")


@pytest.mark.parametrize(("scheme", "cure"), [("http", "The proxy wants a login"), ("https", "HTTPS_PROXY")])
def test_a_proxy_that_refuses_is_named_without_its_password(through_proxy, model, scheme, cure):
    result, _ = through_proxy(model, scheme, login="me:made-up-wrong-password")
    assert (result.error.kind, cure in result.error.message, "made-up" in result.error.message) == (
        "system",
        True,
        False,
    )


def test_a_certificate_that_is_not_trusted_names_its_cure(through_proxy):
    result, heard = through_proxy("sonnet", "https", trusted="")
    assert ("SSL_CERT_FILE" in result.error.message, heard) == (True, [])


@pytest.mark.parametrize(("unproxied", "proxy"), [("", "http://proxy:1"), ("a.com, .invalid", None), ("*", None)])
def test_no_proxy_is_obeyed(unproxied, proxy):
    assert proxy_for(f"https://{HOST}/v1", {"https_proxy": "proxy:1", "NO_PROXY": unproxied}) == proxy

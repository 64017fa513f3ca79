import pytest
from hypothesis import given, settings, strategies as st

from roomear.io.urls import join_path, redact_text, redact_url

SECRETS = st.text("abcXYZ019%_=&+-", min_size=1).map(lambda text: f"SECRET{text}")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://ann:pw@example.org:8443/a.wav", "https://example.org:8443/a.wav"),
        ("HTTP://token@example.org/a.wav", "HTTP://example.org/a.wav"),
        ("https://ann:p@ss@example.org/a.wav", "https://example.org/a.wav"),
        ("s3://KEY:se/cr?et@bucket/a.wav", "s3://bucket/a.wav"),
        ("http://example.org:80/a@b.wav", "http://example.org:80/a@b.wav"),
        ("hf://datasets/ann/set@main/a.wav", "hf://datasets/ann/set@main/a.wav"),
        ("s3://bucket/take#2.wav", "s3://bucket/take#2.wav"),
        ("clips/who?=ann:pw@home.wav", "clips/who?=ann:pw@home.wav"),
    ],
)
def test_redact_url_removes_only_credentials(url, expected):
    assert redact_url(url) == expected


@settings(derandomize=True, max_examples=40, deadline=None)
@given(SECRETS, SECRETS, SECRETS)
def test_redaction_is_idempotent_and_keeps_queries_distinct(password, token, other_token):
    url, other_url = (f"https://u:{password}@example.org/a.wav?{t}" for t in (token, other_token))
    redacted = redact_url(url)
    assert "SECRET" not in redacted
    assert redact_url(redacted) == redacted
    assert (redact_url(other_url) == redacted) == (token == other_token)
    assert redact_text(f"cannot read '{url}': gone") == f"cannot read '{redacted}': gone"


def test_redact_text_removes_query_of_request_target():
    assert redact_text("retries exceeded with url: /a.wav?t=SECRET (x)").endswith("/a.wav (x)")


def test_join_path_keeps_query_last():
    assert join_path("https://example.org/d/?t=1", "a.wav") == "https://example.org/d/a.wav?t=1"

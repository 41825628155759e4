import pika
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labsupport import LabError
from labsupport.broker.address import Address, parse_management_url, parse_url

PLAIN = Address("mq.example", 5672, "ann", "pw")


@pytest.mark.parametrize(
    "text",
    [
        "amqp://ann:pw@mq.example",
        "amqp://ann:pw@mq.example/",
        "amqp://ann:pw@mq.example//",
        "amqp://ann:pw@mq.example:5672/%2F",
        "amqp://ann:pw@mq.example:5672/%2f/",
        "  amqp://ann:pw@mq.example \r\n",
        '"amqp://ann:pw@mq.example"',
        " 'amqp://ann:pw@mq.example/' ",
        "\u201camqp://ann:pw@mq.example\u201d",
        "AMQP://ann:pw@MQ.example",
    ],
)
def test_a_url_means_the_same_however_it_was_pasted(text):
    assert parse_url(text) == PLAIN


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("amqps://ann:pw@mq", "port", 5671),
        ("AMQPS://ann:pw@mq", "usual_management_url", "https://mq:15671"),
        ("amqp://ann:p%40%2F%23w@mq", "password", "p@/#w"),
        ("amqp://ann:p@w:d@mq", "password", "p@w:d"),
        ("amqp://ann:pw@[::1]:5673/shop/", "url", "amqp://ann:pw@[::1]:5673/shop"),
        ("amqp://ann:pw@mq/%2Fshop", "vhost", "/shop"),
        ("amqp://mq", "user", "guest"),
        ("amqp://ann:pw@mq/?heartbeat=5", "url", "amqp://ann:pw@mq:5672/%2F?heartbeat=5"),
    ],
)
def test_each_part_is_read(text, field, value):
    assert getattr(parse_url(text), field) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("amqp://ann:SECRET/1@mq", "ambiguous"),
        ("amqp://ann:12/SECRET@mq", "ambiguous"),
        ("amqp://ann:SECRET#1@mq", "ambiguous"),
        ("amqp://ann:SECRET?1@mq", "ambiguous"),
        ("amqp://ann:SECRET@mq/a/b", "slash"),
        ("amqp://ann:SECRET@mq//shop", "slash"),
        ("amqp://ann:SECRET@::1:5672", "brackets"),
        ("amqp://ann:SECRET", "port"),
        ("amqp://ann:SECRET@mq:99999", "port"),
        ("amqp://ann:SECRET@a,b", "one host"),
        ("amqp://SECRET@mq", "no password"),
        ("amqp://ann:SECRET@mq?hartbeat=5", "option"),
        ("http://ann:SECRET@mq:15672", "web address"),
        ("ann:SECRET@mq:5672", "does not start with"),
    ],
)
def test_an_unclear_url_names_its_cause_and_not_its_password(text, cause):
    with pytest.raises(LabError, match=cause) as caught:
        parse_url(text)
    assert "SECRET" not in str(caught.value)


@given(st.text(min_size=1), st.text(), st.text(min_size=1), st.sampled_from(["mq", "::1"]))
def test_the_lab_and_pika_read_back_any_login_and_vhost(user, password, vhost, host):
    address = Address(host, 5673, user, password, vhost)
    assert parse_url(address.url) == address
    theirs = pika.URLParameters(address.url)
    login = theirs.credentials
    assert (login.username, login.password, theirs.virtual_host) == (user, password, vhost)


@given(st.text(alphabet="a1:/@?#%[]., ", max_size=20))
def test_any_text_gives_an_address_or_a_clear_error(rest):
    try:
        address = parse_url(f"amqp://{rest}")
    except LabError as error:
        assert "should look like" in str(error)
    else:
        assert parse_url(address.url) == address


@pytest.mark.parametrize("tail", ["", "/", "/api/", "/#/queues"])
def test_a_management_url_can_come_from_the_address_bar(tail):
    assert parse_management_url(f" HTTP://mq:15672{tail} ") == "http://mq:15672"
    assert parse_management_url(f"https://mq/rabbit{tail}") == "https://mq/rabbit"

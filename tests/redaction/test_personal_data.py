"""What is masked in an example, and what a task needs and must keep."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expel.redaction.personal_data import masked

PERSONAL = {
    "[EMAIL]": [
        "Write to <mia.li3818@example.com>.",
        '{\\"email\\": \\"<a+b@mail.example.co.uk>\\"}',
        "first line\\n<ann@example.org>\\nnext",
        "'<o'brien@example.ie>'",
        "邮箱是<li@example.cn>谢谢",
        "<josé.núñez@correo.es>, hola",
        "/users?email=<ann%40example.com>&page=2",
        "mailto:<ANN@EXAMPLE.COM>",
    ],
    "[PHONE]": [
        "Ann Lee, <(415) 555-2671>, Oakland",
        "Try <415-555-2671>.",
        "<415.555.2671>",
        "<+1 415 555 2671> 9am to 5pm",
        "<1-800-555-0199>x12",
        "I am on <+44 (0)20 7946 0958> today",
        '{"to": "<+14155552671>"}',
        "to=<+4915123456789>",
        "<+33 6 12 34 56 78>",
        "<+91 98765 43210>",
        "<+7 (912) 345-67-89>",
        "Tom: <07700 900123>",
        "<06.12.34.56.78>",
        "<(11) 91234-5678>",
        "<090-1234-5678>です",
        '{"phoneNumber": "<4155552671>"}',
        '{"phone_number": <4155552671>}',
        "Call me at <555-0142>.",
        "My number is <4155552671>",
        "Assistant: What is your phone number?\nUser: Sure, it's <9876543210>",
        "我的手机号是<13812345678>。",
        "هاتف: <٠٥٠١٢٣٤٥٦٧>",
        "Tel. <030/1234567>",
        "12 Elm St, Austin TX 78750 <512-555-0142>",
        "Send the confirmation to <415 555 2671>",
        "2-factor codes go to <415-555-2671>",
        "Line 2 - <415-555-2671>",
        "Ann,1990,<415-555-2671>,true",
    ],
    "[CARD]": [
        "My card is <4111 1111 1111 1111> 12/27 123.",
        "Use <5555-5555-5555-4444>, please",
        "<3782 822463 10005>",
        "Here you go: <4242424242424242>, thanks",
        '{"card_number": "<4000056655665556>"}',
        "Charge 3 times my card <4111111111111111>",
        "card number <1234 5678 9012 3456>",
        "Order 88213 was paid with <6011111111111117>.",
        "Refund the order to <4111 1111 1111 1111>",
        "About my order. <4111111111111111> was charged twice.",
        "How many times can I use <4111 1111 1111 1111>?",
        "I paid 3 times with <4111111111111111>",
        "Task: Which card was charged?\nAnswer: <4111111111111111>",
        "card #<4111111111111111>",
        "<4111\u00a01111\u00a01111\u00a01111>",
    ],
    "[IBAN]": [
        "Pay <DE89 3704 0044 0532 0130 00> by Monday",
        "<GB82WEST12345698765432>.",
        "to <nl91 abna 0417 1643 00> please",
        "<BE68 5390 0754 7034> BIC GKCCBEBB",
        "<FR14 2004 1010 0505 0001 3M02 606>",
        "IBAN: <DE00 3704 0044 0532 0130 00>",
    ],
    "[ID NUMBER]": [
        "Ann, <123-45-6789>",
        "SSN: <123456789>",
        "My social security number is <123 45 6789>.",
        "<AB 12 34 56 C>",
        "Soy Ana, <12345678Z>.",
        "<X1234567L>",
        "<RSSMRA85T10A562S>",
        "<529.982.247-25>",
        "<11010519491231002X>",
        "Aadhaar <2345 6789 0124>",
        "passport no. <C01234567>",
        "My ID number is <12345678Z>",
        "PAN: <ABCPE1234F>",
        "personnummer <811218-9876>",
        "<1 85 05 78 006 084 36>",
    ],
}


@pytest.mark.parametrize(("placeholder", "marked"), [(kind, text) for kind in PERSONAL for text in PERSONAL[kind]])
def test_personal_data_is_masked_unless_it_is_the_callers_own(placeholder, marked):
    text, value = re.sub("[<>]", "", marked), re.search("<(.*)>", marked)[1]

    assert masked(text, keep="What is the weather?") == re.sub("<.*>", placeholder, marked)
    assert masked(text, keep=text) == text
    assert value not in masked(text)


@pytest.mark.parametrize(
    "text",
    [
        "Order 88213, order #W2378156, PAY-2041, INV-2024-000123 and 112-1234567-1234567",
        "order number 415-555-2671, ticket 123-45-6789, part AB123456C",
        '{"order_id": 4111111111111111, "payment_id": "credit_card_4421486", "card_id": "4242424242424242"}',
        "Tracking number: 4111 1111 1111 1111",
        "It costs $1,234,567.89, or 1 234 567 890 yen, up +1234567.89 or +25 000 000 000",
        "The phone costs 1299000 and the card has a limit of 5000000.",
        "Call me on 2024-05-15 10:30, or on 01.02.2024 10:30:00, or 05-06-2024 12.",
        "2024-05-15T15:00:00+02:00 1715785200 1715785200123 1715785200123456 20240515150000",
        "v10.15.7, 120.0.6099.109, 192.168.100.200, 10.0.19045.3803",
        "550e8400-e29b-41d4-a716-446655440000 de89370400440532013000ab 4111111111111111abcdef",
        "What is 2055555555555555 + 2055555555555556?\nAnswer: 4111111111111111",
        "Task: Double the grains.\nThought: That makes 4111111111111111 grains.\nAnswer: 4111111111111111",
        "Is 4111111111111111 prime?\nAnswer: no",
        "4111111111111111 * 2 = 8222222222222222",
        "4111111111111111",
        "Compute 900-250-1000. 5+4155552671000 and 900-250-1000=-350",
        "0.4111111111111111 and 4111111111111111.5 and +37.774929512",
        "2012 2013 2014 2015 2016, 100 200 300 400, 1 2 3 4 5 6 7 8 9 10",
        "ISBN 978-0-306-40615-7, 0-306-40615-2, ZIP 02134-1234",
        "git@github.com:org/repo.git react@18.2.0 @app/core logo@2x.png x@w.transpose() @pytest.mark.skip",
        "sin(12345678), 100 200 300 4000, order no. 415-555-2671, employee ID number 1234567",
        "766f770d-f67b-4e9b-be68-539007547034 and 8 138 1234 5678 9",
        "the card ending in 4242, passport 2019-2029, flight HAT136, HTTP2000",
    ],
)
def test_other_numbers_and_identifiers_stay(text):
    assert masked(text) == text


def test_a_value_that_was_named_once_is_masked_everywhere():
    assert masked("Phone: 415 555 2671\nAction: look_up[4155552671]") == "Phone: [PHONE]\nAction: look_up[[PHONE]]"
    assert masked("Card: 4111111111111111\nAnswer: 4111111111111111") == "Card: [CARD]\nAnswer: [CARD]"


def test_the_callers_value_stays_however_it_is_written_but_a_part_of_it_unmasks_nothing():
    text = "ann@example.com, joann@example.com, (415) 555-2671"

    assert masked(text, "I am Ann@Example.com, 4155552671") == "ann@example.com, [EMAIL], (415) 555-2671"
    assert masked(text, "joann@example.com.au 555-2671") == "[EMAIL], [EMAIL], [PHONE]"


@pytest.mark.slow
@given(st.lists(st.sampled_from([*"0149 -.+()@XZ\n\u0663\u00b2é", "DE89", "4111", "phone ", "a.com"])).map("".join))
def test_any_text_is_whole_for_its_own_writer(text):
    assert masked(text, keep=text) == text

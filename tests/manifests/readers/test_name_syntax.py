"""The syntax of names and label values, against a plain statement of Kubernetes' rules."""

from itertools import product

from kubenear.model.labels import is_label_value, is_subdomain

TEXTS = ["".join(each) for length in range(6) for each in product("a7Z-._\n", repeat=length)]


def is_word(text, ends, inside):
    return bool(text) and text[0] in ends and text[-1] in ends and set(text) <= {*ends, *inside}


def test_a_subdomain_is_words_with_dots_between():
    assert [is_subdomain(text) for text in TEXTS] == [
        all(is_word(part, "a7", "-") for part in text.split(".")) for text in TEXTS
    ]
    assert is_subdomain("a" * 253) and not is_subdomain("a" * 254)


def test_a_label_value_is_empty_or_one_word():
    assert [is_label_value(text) for text in TEXTS] == [not text or is_word(text, "a7Z", "-._") for text in TEXTS]
    assert is_label_value("a" * 63) and not is_label_value("a" * 64)

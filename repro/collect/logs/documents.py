"""Parse XML and JSON documents, with errors that say what is wrong with the file."""

import json
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from repro.errors import InputError

HAS_ENTITIES = "it declares XML entities, which are refused"


def parse_xml(data: bytes) -> Element:
    """Return the root element. Raise `InputError` if the XML is damaged or declares entities."""
    try:
        return ElementTree.fromstring(data)
    except DefusedXmlException:
        raise InputError(HAS_ENTITIES) from None
    except ParseError as error:
        raise InputError(f"its XML is damaged or cut short ({error})") from None


def parse_json(data: bytes) -> Any:
    """Return the document's value. Raise `InputError` if the JSON is damaged."""
    try:
        return json.loads(data)
    except ValueError as error:
        raise InputError(f"its JSON is damaged or cut short ({error})") from None

"""Write a number for use in a sentence."""

MIN_WHOLE_NUMBER = 1000  # from here on, the whole part alone has four digits


def number(value: float) -> str:
    """Write one number.

    Args:
        value: the number.

    Returns:
        Four significant digits, such as "3.142", or a large number's whole part, such as "31,416".
    """
    if abs(value) >= MIN_WHOLE_NUMBER:
        return f"{value:,.0f}"
    return f"{value:.4g}"

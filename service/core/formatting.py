"""How values are written in messages."""


def quote(value: object) -> str:
    """A value as it is quoted in a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def format_money(money: float) -> str:
    return f"{money:,.0f}" if abs(money) >= 100 else f"{money:.3g}"


def format_number(value: float) -> str:
    return f"{value:.12g}"

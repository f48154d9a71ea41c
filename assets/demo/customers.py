"""Invented customers and their details. The e-mail addresses and phone numbers are reserved for fiction."""

from datetime import date, timedelta
from random import Random

from turnwise.assets.demo import wording

FIRST_NAMES = "{Amara|Bruno|Carmen|Dmitri|Elena|Farid|Greta|Hiro|Ines|Jonas|Keisha|Liam|Mei|Nadia|Oscar|Priya|Yusuf}"
LAST_NAMES = "{Abbott|Bergman|Castillo|Dubois|Eriksen|Gallagher|Haddad|Ivanov|Kowalski|Moreno|Nakamura|Okafor|Tran}"
ITEMS = "{umbrella|rucksack|camera|wallet|raincoat|scarf|laptop|passport|teddy bear|walking stick}"
REFERENCE_LETTERS, REFERENCE_DIGITS = "ACDEFHJKMNPRTWXY", "234679"


def booking_reference(rng: Random) -> str:
    return "".join(rng.choices(REFERENCE_LETTERS, k=3) + rng.choices(REFERENCE_DIGITS, k=3))


def details(rng: Random, today: date) -> dict[str, str]:
    """A value for each of the support desk's slots, written as this customer writes it."""
    first, last = (wording.expand(rng, names) for names in (FIRST_NAMES, LAST_NAMES))
    day, line = today + timedelta(rng.randint(1, 40)), f"01{rng.randrange(100):02}"
    month = f"{day:%B}"
    mailbox = rng.choice([f"{first}.{last}", f"{first[0]}{last}", f"{first}{rng.randint(60, 99)}"]).lower()
    return {
        "name": f"{first} {last}",
        "reference": booking_reference(rng),
        "email": mailbox + wording.expand(rng, "@example.{com|org|net}"),
        "phone": wording.expand(rng, "{202-555-|(415) 555-|617 555 |312555}") + line,
        "date": rng.choice([f"{day.day} {month}", f"{month} {day.day}", f"{month} {day.day}, {day.year}"]),
        "amount": f"${rng.randint(15, 240)}" + rng.choice(["", ".50"]),
        "item": wording.expand(rng, ITEMS),
    }

"""Makes the shop's database and its tasks. The test tasks have orders and wordings of their own."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

ITEMS = ["lamp", "kettle", "backpack", "chair", "headset", "blender", "tent", "monitor", "rug"]
STREETS = ["Mill Lane", "Harbour Road", "Elm Street", "Station Square", "Orchard Way", "Quay Hill"]
# `{order}` becomes "order 1234", or "my order" where the customer has to be asked for its number.
WORDINGS = {
    "train": {
        "cancel": [
            "Please cancel {order}.",
            "I changed my mind about the {item}. Cancel {order}, please.",
            "Can you stop {order}? I no longer need it.",
            "I bought the {item} by mistake and want to call off {order}.",
            "Hello, I don't want {order} any more.",
        ],
        "address": [
            "Please send {order} to {address}.",
            "I have moved. The address for {order} is now {address}.",
            "Can you change the address of {order} to {address}?",
            "{address} is where the {item} should go. It is {order}.",
            "Wrong address on {order}! It should be {address}.",
        ],
        "refund": [
            "I want a refund for {order}.",
            "Something went wrong with the {item} in {order}. Can I have my money back?",
            "Please refund {order}.",
            "I am unhappy with {order}, and ask you to pay me back.",
            "Hello, could you return what I paid for {order}?",
        ],
    },
    "test": {
        "cancel": [
            "Is it too late to withdraw {order}? If not, do it.",
            "My partner already got a {item}, so {order} should be cancelled.",
            "Scrap {order} for me, thanks.",
        ],
        "address": [
            "Redirect {order} to {address}, if that is possible.",
            "I won't be at home, so deliver {order} to {address} instead.",
            "Regarding {order}: my new place is {address}. Update it, please.",
        ],
        "refund": [
            "The delivery of {order} was a mess. Reimburse me.",
            "Am I entitled to a refund on {order}? If so, go ahead.",
            "I'd like the money for the {item} back, from {order}.",
        ],
    },
}
FOLLOW_UPS = {
    "train": ["It is {}.", "The number is {}.", "Order {}, thanks."],
    "test": ["Sorry, that would be {}.", "My receipt says {}."],
}


def make_task(db: sqlite3.Connection, rng: random.Random, split: str, order: int) -> dict[str, Any]:
    wish, allowed = rng.choice(["cancel", "address", "refund"]), rng.random() < 0.6
    item, parcel = rng.choice(ITEMS), f"P{order * 7 % 90000 + 10000}"
    old, new = (f"{rng.randint(2, 99)} {street}" for street in rng.sample(STREETS, 2))
    if wish == "refund":
        status, states = "shipped", ["lost", "damaged"] if allowed else ["in transit", "delivered"]
    else:
        status = "pending" if allowed else rng.choice(["shipped", "delivered"])
        states = [{"pending": "not sent yet", "shipped": "in transit"}.get(status, status)]
    db.execute("INSERT INTO orders VALUES (?, ?, ?, ?, ?)", [order, item, status, old, parcel])
    db.execute("INSERT INTO parcels VALUES (?, ?)", [parcel, state := rng.choice(states)])
    changes = {"cancel": {"status": "cancelled"}, "refund": {"status": "refunded"}}
    asked_back = rng.random() < 0.25
    named = "my order" if asked_back else f"order {order}"
    return {
        "id": f"{split}-{order}",
        "question": rng.choice(WORDINGS[split][wish]).format(order=named, item=item, address=new),
        "domain": wish,
        "difficulty": ("allowed" if allowed else "refused") + ", two turns" * asked_back,
        "order": order,
        "change": changes.get(wish, {"address": new}) if allowed else {},
        "reason": "" if allowed else state if wish == "refund" else status,
        "follow_up": rng.choice(FOLLOW_UPS[split]).format(order) if asked_back else None,
    }


def main() -> None:
    rng, database = random.Random(0), Path("plugins/tool_files/shop.sqlite")
    orders = iter(rng.sample(range(1000, 10000), 400))
    Path("data").mkdir(exist_ok=True)
    database.unlink(missing_ok=True)
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, item, status, address, parcel)")
        db.execute("CREATE TABLE parcels (code TEXT PRIMARY KEY, state)")
        for split, count in (("train", 300), ("test", 100)):
            tasks = (make_task(db, rng, split, next(orders)) for _ in range(count))
            Path(f"data/{split}.jsonl").write_text("".join(json.dumps(t) + "\n" for t in tasks))


if __name__ == "__main__":
    main()

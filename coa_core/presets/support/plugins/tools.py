"""The shop as an environment. Each episode works on its own copy of the database.

A public method is a tool. The tools do not enforce the policy, since the agent is to learn it.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

DATABASE = Path(__file__).with_name("tool_files") / "shop.sqlite"


class Shop:
    def reset(self, task: dict[str, Any]) -> None:
        self._task, self._db = task, sqlite3.connect(":memory:")
        self._db.row_factory = sqlite3.Row
        with closing(sqlite3.connect(f"{DATABASE.as_uri()}?mode=ro", uri=True)) as saved:
            saved.backup(self._db)
        self._before, self._seen = self._orders(), set[int]()
        self._unsaid, self._told = task.get("follow_up"), ""

    def get_order(self, order_id: int) -> dict[str, Any]:
        """Shows an order, with its status and its parcel."""
        order = self._find(order_id)
        self._seen.add(order_id)
        return {name: order[name] for name in ("item", "status", "parcel")}

    def cancel_order(self, order_id: int) -> str:
        """Cancels an order."""
        self._set(order_id, "UPDATE orders SET status = ? WHERE id = ?", "cancelled")
        return "Cancelled."

    def change_address(self, order_id: int, address: str) -> str:
        """Changes where an order is sent."""
        self._set(order_id, "UPDATE orders SET address = ? WHERE id = ?", address.strip(" ."))
        return "Changed."

    def refund_order(self, order_id: int) -> str:
        """Pays the customer back."""
        self._set(order_id, "UPDATE orders SET status = ? WHERE id = ?", "refunded")
        return "Refunded."

    def user_turn(self, reply: str) -> str | None:
        """A customer who gave no order number gives it once the agent asks for it."""
        said, self._unsaid, self._told = self._unsaid, None, reply.lower()
        return said if any(word in self._told for word in ("number", " id")) else None

    def get_reward(self) -> bool:
        """The order was looked up, and the database is as the policy would leave it.

        A refusal must name its true reason, or refusing everything would often be right.
        """
        wanted, order = dict(self._before), self._task["order"]
        wanted[order] = wanted[order] | self._task["change"]
        explained = self._task["reason"] in self._told
        return order in self._seen and self._orders() == wanted and explained

    def close(self) -> None:
        self._db.close()

    def _orders(self) -> dict[int, dict[str, Any]]:
        return {row["id"]: dict(row) for row in self._db.execute("SELECT * FROM orders")}

    def _find(self, order_id: int) -> sqlite3.Row:
        if order := self._db.execute("SELECT * FROM orders WHERE id = ?", [order_id]).fetchone():
            return order
        raise ValueError(f"there is no order {order_id}")  # The model is shown this.

    def _set(self, order_id: int, statement: str, value: str) -> None:
        self._db.execute(statement, [value, self._find(order_id)["id"]])

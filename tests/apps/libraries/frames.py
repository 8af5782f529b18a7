"""Polars, whose own threads do the work."""

import polars as pl
from case import Case

import golem


def sales():
    return pl.DataFrame({"shop": [f"shop {n % 20}" for n in range(1000)], "sales": range(1000)})


@golem.effect
def totals_in_any_order(path: str) -> list[tuple[str, int]]:
    return pl.read_parquet(path).group_by("shop").sum().rows()


@golem.agent
class Frames(Case):
    def sorted_totals(self):
        sales().sample(fraction=1, shuffle=True).write_csv("/workspace/sales.csv")
        return (
            pl.scan_csv("/workspace/sales.csv").group_by("shop").sum().sort("shop").collect().rows()
        )

    def unordered_totals(self):
        sales().write_parquet("/workspace/sales.parquet")
        return totals_in_any_order("/workspace/sales.parquet")

    def sample(self):
        return sales().sample(5)["sales"].to_list()

    def ask_for_each_row(self, count: int):
        answers = pl.col("number").map_elements(self._ask, return_dtype=pl.String).alias("answer")
        return pl.DataFrame({"number": range(count)}).with_columns(answers).rows()

"""Where aggregations run. Each is written once, in Narwhals; an engine supplies only what Narwhals cannot say."""

from readout.data.engines.base import Engine, Frame, Loaded
from readout.plan.columns import Data

__all__ = ["Engine", "Frame", "Loaded", "open_engine"]


def open_engine(data: Data) -> Engine:
    if data.engine == "spark":
        from readout.data.engines.spark import Spark

        return Spark()
    if data.engine == "sql":
        from readout.data.engines.warehouse import Warehouse

        return Warehouse(data.connection)
    from readout.data.engines.embedded import Embedded

    return Embedded()

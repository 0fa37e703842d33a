"""A Spark that listens on loopback alone, and keeps its files in one folder."""

import os
import sys

from pyspark.sql import SparkSession

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYSPARK_PYTHON"] = sys.executable


def start_spark(folder, master="local[2]"):
    # These jobs end before the JVM's optimising compiler would pay for itself.
    quick_jvm = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": f"{quick_jvm} -XX:ReservedCodeCacheSize=256m",
        "spark.executor.extraJavaOptions": quick_jvm,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(folder / "scratch"),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.session.timeZone": "Asia/Kolkata",  # nothing may depend on it
        # Or else each query has a class loader of its own, and compiles the same code again.
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.codegen.cache.maxEntries": "2000",
        # Or else each operation on a column calls the JVM several more times, to note its line.
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.sql.ui.explainMode": "simple",
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()

import pytest

from tests.spark.session import start_spark
from tests.support import require_program

# The default runs `readlink` for each file that it renames. The driver that is killed keeps it.
QUICK_CHECKPOINTS = (
    "org.apache.spark.sql.execution.streaming.checkpointing.FileSystemBasedCheckpointFileManager"
)


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    require_program("java")
    with start_spark(tmp_path_factory.mktemp("spark")) as session:
        session.conf.set("spark.sql.shuffle.partitions", "2")  # a backfill would write 200
        session.conf.set("spark.sql.streaming.checkpointFileManagerClass", QUICK_CHECKPOINTS)
        yield session

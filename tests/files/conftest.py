import pytest

from jaxbandits.files.tables import read_instances


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_instances(path, **options)

    return read

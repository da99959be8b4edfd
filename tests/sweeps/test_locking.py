import errno
import fcntl

import pytest

from jaxbandits.sweeps.locking import held


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_without_flock_the_file_is_the_lock(code, tmp_path, monkeypatch):
    def failing(file, operation):
        raise OSError(code, "no locks")

    monkeypatch.setattr(fcntl, "flock", failing)
    for _ in range(2):
        with held(tmp_path), pytest.raises(OSError, match=r"delete .*\.lock"), held(tmp_path):
            pass
        assert not list(tmp_path.iterdir())


def test_a_users_file_is_never_taken_for_the_lock(tmp_path):
    (tmp_path / ".lock").write_text("mine")
    with pytest.raises(OSError, match=r"\.lock"), held(tmp_path):
        pass
    assert (tmp_path / ".lock").read_text() == "mine"

"""What advert platforms and pivot tables add to a table, and the options that leave it out."""

import re
import shlex

import click
import numpy as np
import pytest
from click.testing import CliRunner

from jaxbandits.cli.inputs import arms_options
from jaxbandits.files.names import Names
from jaxbandits.sweeps.instances import read_arms
from jaxbandits.sweeps.settings import SettingError, Settings

COUNTS = {"arm": "arm", "successes": "wins", "trials": "n"}
FLAGS = "--arm arm --successes wins --trials n"
REGIONS = "arm,wins,n\nNorth,42,2100\nSouth,93,3100\n"
EXPORT = """Ad report
"1 March 2024 - 31 March 2024"
Ad status\tHeadline\tImpr.\tConv. rate\tConversions
Enabled\tFree shipping\t"1,500"\t0.30%\t4.50
Paused\tOld offer\t0\t --\t --
Enabled\tFREE SHIPPING\t"2,000"\t0.50%\t10.00
Total: Filtered ads\t --\t"3,500"\t0.41%\t14.50
Total: Experiments\t --\t --\t --\t --
Total: Account\t --\t"9,100"\t0.33%\t30.25
""".replace("\n", "\r\n").encode("utf-16")
ADVERTS = {"arm": "Headline", "successes": "Conversions", "trials": "Impr."}


@click.command()
@arms_options
def names(bandits):
    click.echo("|".join(bandits.given[0].arm_names[0]))


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            REGIONS + "Total: Locations,135,5200\nTotal: Other,45,450\nTotal: Account,180,5650",
            "456",
        ),
        (REGIONS + "--,135,5200\n--,45,450\n--,180,5650", "456"),
        (REGIONS + "Razem: lokalizacje,135,5200\nRazem: inne,45,450\nRazem: konto,180,5650", "456"),
        (REGIONS + "Overall,135,5200\nAccount,135,5200", "45"),
        (REGIONS + "Overall,135,5200\nTotal - account,900,9000", "45"),
        (REGIONS + "Total,140,6000", "4"),
        (REGIONS + "It's [all] $(of) *it*,135,5200", "4"),
        ("arm,wins,n\nNorth,1.33,21\nSouth,2.33,31\nAll,3.67,52", "4"),
        (
            "arm,wins,n\nNorth,1,9\nNorth Total,1,9\nSouth,2,7\nSouth Total,2,7\nGrand Total,3,16",
            "356",
        ),
        ("arm,wins,n\nSearch,135,5200\nNorth,42,2100\nSouth,93,3100\nGrand Total,135,5200", "25"),
        ("arm,wins,n,note\n,135,5200,\nNorth,42,2100,\nSouth,93,3100,new", "2"),
        ("arm,wins,n,cost\nNorth,42,2100,--\nSouth,93,3100,5\n--,135,5200,5", "4"),
        ("x,y,arm,wins,n\n1,on,North,4,21\n1,on,South,9,31\n1,Total: Account,North,50,99", "4"),
        ("arm,wins,n,x\nNorth,4,21,All: new\nSouth,9,31,\nAll: ads,13,52,", "4"),
    ],
)
def test_one_message_has_every_total_and_the_drop_that_removes_them(text, lines):
    options = ["--data", "-", *FLAGS.split()]
    message = str(CliRunner().invoke(names, options, input=text).exception)
    assert re.findall(r"line (\d+)", message) == list(lines)
    offered = shlex.split(message[message.index("--drop") :])
    assert CliRunner().invoke(names, options + offered, input=text).output == "North|South\n"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "arm,wins,n\nSearch,3,19\nA,1,9\nB,2,10\nVideo,9,70\nC,4,30\nD,5,40\nGrand Total,12,89",
            COUNTS,
            r": line 2, line 5, line 8 \(",
        ),
        ("arm,wins,n\nA,1,10\nB,3,10\nC,4,20\nTotal,8,40", COUNTS, r": line 5 \('Total'\)"),
        (
            "arm,y\nA,1\nB,2\nTotal,3\nA,4\nB,6\nTotal,10",
            {"arm": "arm", "reward": "y"},
            r": line 4, line 7 \(",
        ),
        (
            "day,A,B\nMon,1,2\nTue,3,6\nTotal,4,8\nAverage,2,4",
            {"wide": True, "arm": "A,B"},
            r": line 4, line 5 \(.*--drop 'Total' --drop 'Average'$",
        ),
        ("A,B\n1,3\n1,1\n1,0\n3,4", {"wide": True}, "--drop '4'$"),
        ("arm,wins,n,x\nA,1,2,\nB,1,3,5\n,2,5,", COUNTS, "line 4.*or else delete them$"),
    ],
)
def test_totals_in_other_layouts(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


def test_an_export_is_read_by_following_its_messages(read):
    with pytest.raises(ValueError, match=r"line 7, line 8, line 9 .* --drop 'Total:\*'$"):
        read(EXPORT, **ADVERTS)
    with pytest.raises(ValueError, match=r"line 6.*'FREE SHIPPING'.*--exact-names"):
        read(EXPORT, **ADVERTS, drop=["Total:*"])
    with pytest.warns(UserWarning, match="0 trials are left out.*'Old offer'"):
        (group,) = read(EXPORT, **ADVERTS, drop=["Total:*"], exact_names=True)
    assert group.arm_names == (("Free shipping", "FREE SHIPPING"),)
    np.testing.assert_allclose(group.arms.p, [[0.003, 0.005]], rtol=1e-6)


def test_arms_with_no_trials_make_no_tie_a_total_and_leave_no_empty_instance(read):
    rows = "x,A,0,0\ny,A,1,4\ny,B,0,0\ny,C,1,4\n"
    with pytest.warns(UserWarning, match="'x: A', 'y: B'"):
        (group,) = read(f"t,arm,wins,n\n{rows}", instance="t", **COUNTS)
    assert (group.names, group.numbers.tolist(), group.arm_names) == (("y",), [0], (("A", "C"),))


def test_a_sweep_takes_the_options_as_keys(tmp_path):
    def arm_names(**keys):
        arms = {"data": "ads.csv", "exact_names": True, **ADVERTS, **keys}
        settings = Settings(arms=arms, policies=["UCB"], horizon=10, runs=1)
        return read_arms(settings, tmp_path, Names()).groups[0].arm_names

    (tmp_path / "ads.csv").write_bytes(EXPORT)
    assert arm_names(drop=["Total:*", "Paused"]) == (("Free shipping", "FREE SHIPPING"),)
    assert arm_names(drop="--") == (("Free shipping", "FREE SHIPPING"),)
    for keys in ({"drop": [1]}, {"sheet": 1}, {"exact_names": "yes"}):
        with pytest.raises(SettingError, match=f"arms.{next(iter(keys))}: expected"):
            arm_names(**keys)

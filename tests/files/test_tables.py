import gzip
import sys

import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb
from jaxbandits.files import sources
from jaxbandits.files.tables import read_instances
from tests.support import ROOT

DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real data files are absent")
REWARDS = {"arm": "arm", "reward": "yield"}
COUNTS = {"arm": "arm", "successes": "wins", "trials": "n"}
WIDE = {"wide": True, "arm": None, "reward": None}
TESTS = COUNTS | {"instance": "t"}
ADVERTS = "arm,n,wins\nA,40,\nA,60,2\nB,50,3\nB,50,\n"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("arm,yield\nNA,1.5\nNé,-2\nNA,1200.25\n", {}),
        ("\ufeffarm,yield\r\nNA,1.5\r\nNé,-2\r\nNA,1200.25", {}),
        ("arm,yield\rNA,1.5\rNé,-2\rNA,1200.25\r", {}),
        ("sep=;\nArm;YIELD\nNA;1,5\nNé;-2\nNA;1.200,25\n", {}),
        ("arm\tyield\nNA\t1,5\nNé\t−2\nNA\t1\u202f200,25\n", {}),
        ('arm,yield\nNA,"1,5"\nNé,-2\nNA,"1200,25"\n', {}),
        ('arm,yield\nNA,1.5\nNé,-2\nNA,"1,200.25"\n', {}),
        ("arm|yield\nNA|15E-1\nNe\u0301|-2.\nNA|+1200.25\n", {}),
        ("arm,yield\nNA,１．５\nNé,－２\nNA,1200.25\n", {}),
        ("arm  yield\nNA   1.5\nNé   -2\nNA   1200.25\n", {}),
        ('Trial, by "arm\n\n,,\n,arm,yield\n,NA,1.5\n,,\n\n,Né,-2\n,NA,1200.25\n,,\n', {}),
        (' arm , "yield" \n NA , 1.5\n"Né" , -2 \nNA\xa0,1200.25,\n', {}),
        ('arm,yield,note\nNA,1.5,"two\nlines"\narm,yield,note\nNé,-2\nNA,1200.25,6" deep\n', {}),
        ("arm§yield\nNA§1.5\nNé§-2\nNA§1200.25\n", {"sep": "§"}),
        ('arm,yield\nNA,$1.50\nNé,($2)\nNA\u200b,"$1,200.25"\n', {}),
        ("arm;yield\nNA;1,5 €\nNé;-2 €\nNA;1.200,25\xa0€\n", {}),
        ("arm,yield\nNA,150%\nNé,-200 %\nNA,120025%\n", {}),
        ("arm yield   note\nNA  1.5     dry\nNé  -2\nNA  1200.25 wet\n", {}),
        ('arm,yield,"a\nnote"\nNA,1.5,"dry\nthen, wet"\nNé,-2\nNA,1200.25\n', {}),
        ("arm,yield\nNA,1.5\nNé,\nNé,-2\nNA,NA\nNA,1200.25\n", {"missing": "skip"}),
        ("NA\tNé\n1.5\t-2\n1200.25\t\n", WIDE | {"missing": "skip"}),
        ("Yields, in kg\n\n,NA,Né\n0,1.5,-2\n1,1200.25,\n", WIDE | {"missing": "skip"}),
        ("day;NA;Né\nMon;1,5;-2\nTue;1200,25\n", WIDE | {"arm": "NA,Né", "missing": "skip"}),
        ("arm:yield\nNA:1.5\nNé:-2\nNA:1200.25\n", {"sep": ":"}),
        ("arm\tyield\nNA\t1.5\nNé\t-2\nNA\t1200.25\n", {"sep": "\\t"}),
        ("arm,yield\nNA,1.5\nNé,-2\nNA,1200.25\n".encode("cp1252"), {"encoding": "cp1252"}),
        ("arm,yield\nNA,1.5\nNé,-2\nNA,1200.25\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("arm,yield\nNA,1.5\nNé,-2\nNA,1200.25\n".encode("cp850"), {"encoding": "cp850"}),
        ("\ufeffarm,yield\nNA,1.5\nNé,-2\nNA,1200.25\n".encode("utf-16-be"), {}),
        ("\ufeffarm,yield\nNA,1.5\nNé,-2\nNA,1200.25\n", {"encoding": "cp1252"}),
        ('arm,yield\nNA,1.5\n\ufeff"arm",yield\nNé,-2\nNA,1200.25\n', {}),
        pytest.param(f"arm,yield,x\nNA,1.5,{'x' * 2**18}\nNé,-2\nNA,1200.25", {}, id="long cell"),
    ],
)
def test_every_way_of_saving_gives_the_same_arms(read, text, options):
    (group,) = read(text, **REWARDS | options)
    assert group.arm_names == (("NA", "Né"),)
    assert isinstance(group.arms, jb.Empirical)
    assert group.arms.pool.tolist() == [1.5, 1200.25, -2]
    assert group.arms.size.tolist() == [[2, 1]]


def test_yes_or_no_rewards_give_coins(read):
    (group,) = read("arm,yield\na,TRUE\na,false\na,No\na,0\nb,yes\nb,1.0\n", **REWARDS)
    assert group.arms.p.tolist() == [[0.25, 1]]


def test_counts_are_added_up_and_may_group_thousands(read):
    (group,) = read('arm,wins,n\na,300,"1,250"\nb,0,7\na,200,750\n', **COUNTS)
    assert group.arms.p.tolist() == [[0.25, 0]]


def test_instances_are_grouped_by_size_and_keep_distinct_numbers(read):
    rows = "x,a,1,2\ny,a,1,4\nx,b,1,8\nz,b,3,4\nz,a,0,4\ny,b,2,4\ny,c,4,4\n"
    pairs, triple = read(f"test,arm,wins,n\n{rows}", instance="test", **COUNTS)
    assert (pairs.names, pairs.numbers.tolist()) == (("x", "z"), [0, 2])
    assert pairs.arm_names == (("a", "b"), ("b", "a"))
    assert pairs.arms.p.tolist() == [[0.5, 0.125], [0.75, 0]]
    assert (triple.numbers.tolist(), triple.arms.p.tolist()) == ([1], [[0.25, 0.5, 1]])


def test_an_instance_with_one_arm_is_pointed_out(read):
    with pytest.warns(UserWarning, match="1 of 2 instances .* first is 'NaN'"):
        read("test,arm,wins,n\nNaN,a,1,2\n0,b,1,2\n0,c,1,2\n", instance="test", **COUNTS)


@pytest.mark.parametrize(("decimal", "value"), [(".", 1.25), (",", 1250)])
def test_the_decimal_option_settles_an_ambiguous_number(read, decimal, value):
    (group,) = read("arm;yield\na;1.250\nb;2\na;3\n", decimal=decimal, **REWARDS)
    assert group.arms.pool.tolist() == [value, 3, 2]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Title\narm,yeild\na,1\n", REWARDS, "no column 'yield' .*'yeild'.*are 'arm', 'yeild'"),
        ("arm:yield\na:1\n", REWARDS, "give --sep"),
        ("arm,yield,yield\na,1,2\n", REWARDS, "2 columns are named 'yield'"),
        ("", REWARDS, "no header"),
        ("arm,yield\n\n", REWARDS, "no rows"),
        ("arm,yield\n\na,1\nb,lots\n", REWARDS, "line 4, column 'yield': expected a number.*lots"),
        ("arm,yield\na,NA\n", REWARDS, "line 2.*not 'NA'"),
        ("arm,yield\na,inf\n", REWARDS, "not 'inf'"),
        ("arm,yield\na,1e99\n", REWARDS, "at most 1e"),
        ("arm,yield\na\n", REWARDS, "line 2.*empty"),
        ("arm,yield\n,1\n", REWARDS, "line 2, column 'arm'.*empty"),
        ("arm,yield\na,1,5\n", REWARDS, "line 2 has 3 cells"),
        ("arm;yield\na;1.250\n", REWARDS, "1.25 with --decimal '.' and 1250 with --decimal ','"),
        ("arm\tyield\na\t1,250\n", REWARDS, "1250 with --decimal '.'"),
        ("arm;yield\na;1.5\nb;2,5\n", REWARDS, "line 3.*'2,5' needs --decimal ','"),
        ("arm,yield\nDrug,1\ndrug,0\n", REWARDS, "line 3.*'drug' and 'Drug' differ only"),
        ("arm,yield\nDrug,1\nDrug.,0\n", REWARDS, "differ only"),
        ("arm,yield\na,1\nb,2\nTotal,3\n", REWARDS, "line 4.*totals"),
        ("arm,wins,n\nA,30,1000\nB,50,1000\nOverall,80,2000\n", COUNTS, "line 4.*--no-totals"),
        ("arm,wins,n\n合计,80,2000\nA,30,1000\nB,50,1000\n", COUNTS, "line 2.*totals"),
        ("arm,wins,n\n∑,8,20\nA,3,10\nB,5,10\n∑,8,20\n", COUNTS, "line 2.*totals"),
        ("arm,wins,n\nA,1,4\nB,2,4\n∑,3,8\nA,3,5\nB,1,5\n∑,4,10\n", COUNTS, "line 4.*totals"),
        ("arm,wins,n\nA,1,4\nA,2,4\n∑A,3,8\nB,3,5\nB,1,5\n∑B,4,10\n", COUNTS, "line 4.*totals"),
        ("t,arm,wins,n\nx,A,1,4\nx,B,1,5\ny,A,3,7\ny,B,5,9\ny,∑,8,16\n", TESTS, "line 6.*totals"),
        ("t,arm,wins,n\nx,A,1,4\nx,B,1,5\ny,A,3,7\ny,B,5,9\n∑,∑,10,25\n", TESTS, "line 6.*totals"),
        ("arm,yield\nA,1\nA,0\nB,1\nB,1\nGesamt,3\n", REWARDS, "line 6.*totals"),
        ("arm,yield\nA,1.5\nA,2\nB,3\nB,4\nMoyenne,2.63\n", REWARDS, "line 6.*totals"),
        ("arm,yield\nA,1.5\nA,2\n∑A,3.5\nB,3\nB,4\n∑B,7\n", REWARDS, "line 4.*totals"),
        ("arm,yield\nA,1\nA,2\nB,3\nB,4\nSumme,10\nMittel,2.5\n", REWARDS, "line 6.*totals"),
        ("A,B\n1,0\n1,1\n0,0\n2,1\n", WIDE, "line 5.*totals"),
        ("A,B,Both\n1,0,1\n1,1,2\n0,0,0\n", WIDE, "column 'Both'.*totals"),
        ("id,A,B\n1,0,1\n2,1,1\n3,0,0\n4,1,0\n5,0,0\n", WIDE, "'id'.*number the rows.*--arm"),
        ("day,A,B\nMon,0,1\nTue,1,1\n", WIDE, "line 2, column 'day'.*--arm"),
        ("0,1\n0,1\n1,1\n", WIDE, "header '0', '1' may be rewards.*--arm"),
        ("2.5,4\n3,1.5\n1,7\n", WIDE, "may be rewards"),
        ("TRUE,FALSE\nFALSE,TRUE\nTRUE,TRUE\n", WIDE, "may be rewards"),
        ("id,A,B\n101,0,1\n103,1,1\n104,0,0\n", WIDE, "'id'.*identify.*--arm"),
        ("A,B,userId\n9.5,40,7\n3,12,2\n", WIDE, "'userId'.*identify"),
        ("Kunde,A,B\n17,0,1\n3,1,1\n9,0,0\n", WIDE, "'Kunde'.*identify"),
        ("Kunde,A,B\n5017,2.5,1\n4003,1,7\n9009,0,0\n", WIDE, "'Kunde'.*identify"),
        ("t,A,B\n2,50,9\n5,31,8\n6,44,3\n9,2,70\n15,8,1\n", WIDE, "'t'.*identify"),
        ("Kunde,A,B\n17,0,1\n17,1,1\n9,0,0\n", WIDE, "'Kunde'.*identify"),
        ("A,B,Total\n1,0,3\n2,1,2\n", WIDE, "column 'Total'.*totals"),
        ("Free,FREE\n1,0\n", WIDE, "--exact-names"),
        ('arm,wins,n\na,"2,100",42\n', COUNTS, "2100 with --decimal '.' and 2.1"),
        ("arm\twins\tn\na\t4.125\t9000\n", COUNTS, "4.125 with --decimal '.' and 4125"),
        ("arm,yield\na,#DIV/0!\n", REWARDS | {"missing": "zero"}, "line 2.*'#DIV/0!'"),
        ("arm,yield\na,1\n", REWARDS | {"sheet": "Data"}, "no workbook"),
        ("arm,yield\na,1\n", REWARDS | {"drop": ["*"]}, "no rows .* --drop leaves"),
        ("0,1,0\n1,1,0\n", WIDE, "a name of its own for each arm"),
        ("A,B\n1,0\n,1\n", WIDE, "line 3, column 'A'.*--missing"),
        ("Ad 1\tAd 2\n0\t1\n", {"arm": "Ad", "reward": "1"}, "are 'Ad 1', 'Ad 2'; .*--wide"),
        ("Ad 1,Ad 2,Ad 3\n0,1,0\n", {"arm": "Ad", "reward": "x"}, "are 'Ad 1', 'Ad 2', 'Ad 3'"),
        ("arm\tyield\nA\t1.250\nA\t980\nB\t2.100\nB\t750\n", REWARDS, "line 2.*--decimal"),
        ('arm\tyield\nA\t1\n"Best deal\t2\nB\t3\nTV 55"\t4\n', REWARDS, "line 3.*quote"),
        ('arm,yield,note\nA,1,dry\nA,2,"\nB,3,"\nB,5,\n', REWARDS, "line 3.*quote"),
        ('arm,yield,note\nA,1,"a\nb"\nB,1,2,3\n', REWARDS, "line 4 has 4 cells"),
        ('arm,yield,note\nA,1,"a\nb"\n\nB,x\n', REWARDS, "line 5, column 'yield'"),
        ("arm,yield\nA,120.5\nA,N\nB,80\nB,T\n", REWARDS, "line 3.*'N' and '120.5'"),
        ("arm,yield\nA,1\nA,N\nB,0\n", REWARDS, "line 3.*'N' and '1'"),
        ("arm,yield\nA,12\nA,no\n", REWARDS, "'no' and '12'"),
        ("arm,yield\nA,3.5%\nB,4\n", REWARDS, "'3.5%' and '4'"),
        ("arm,yield\nA,$3\nB,€4\n", REWARDS, "not the same kind"),
        ("arm,wins,n\na,100%,2\n", COUNTS, "expected a count"),
        ("arm  yield  year\nA    1.5    1999\nB           2001\n", REWARDS, "line 3 has fewer"),
        ("arm yield year\nA 1.5 1999\nBcd 2001\n", REWARDS, "line 3 has fewer"),
        ("arm,yield\n1,1\n1.0,0\n", REWARDS, "line 3.*'1.0' and '1' differ only"),
        ("arm,yield\nA,1\nA\u200d,0\n", REWARDS, "differ only"),
        ("arm,yield\nA,1\nSource: me\n", REWARDS | {"missing": "zero"}, "line 3.*'Source: me'"),
        (ADVERTS, COUNTS, "line 2, column 'wins'.*--missing zero.*--missing skip"),
        ("arm,yield\nA,1\nB,\n", REWARDS | {"missing": "skip"}, "every reward of 'B' is missing"),
        ("arm,yield\nA,1\n", REWARDS | {"missing": "drop"}, "zero or skip"),
        ('arm,yield,note\na,1,"oops\nb,2,\nb,3,\n', REWARDS, "line 2.*unclosed quote"),
        ("arm,yield\né,1\n".encode("cp1252"), REWARDS, "not UTF-8.*--encoding"),
        ("arm,yield\na,1\n".encode("utf-16-le"), REWARDS, "not UTF-8"),
        ("arm,yield\na,1\n", {**REWARDS, "encoding": "klingon"}, "unknown encoding: klingon"),
        ("arm,yield\na,1\n", {**REWARDS, "sep": ";;"}, "one character"),
        ("arm,yield\na,1\n", {**REWARDS, "decimal": "x"}, "--decimal must be"),
        ("arm,yield\na,1\n", {"arm": "yield", "reward": "yield"}, "its own column"),
        ("arm,wins,n\na,1,2\n", {"arm": "arm", "successes": "wins"}, "both --successes and"),
        ("arm,wins,n\na,1,2\n", {**COUNTS, "reward": "n"}, "either --reward"),
        ("arm,wins,n\na,3,2\n", COUNTS, "line 2.*at most the 2 trials, not 3"),
        ("arm,wins,n\na,1,2.5\n", COUNTS, "whole number.*'2.5'"),
        ("arm,wins,n\na,-1,2\n", COUNTS, "at least 0.*'-1'"),
        ("arm,wins,n\na,0,0\nb,0,0\n", COUNTS, "line 2.*at least 1 trial"),
    ],
)
def test_a_bad_or_ambiguous_table_gets_a_message_that_names_the_cause(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "rates"),
    [
        (ADVERTS, COUNTS | {"missing": "zero"}, [0.02, 0.03]),
        (ADVERTS, COUNTS | {"missing": "skip"}, [2 / 60, 3 / 50]),
        ("arm,wins,n\nA,1,10\nB,3,10\nC,4,20\n", COUNTS | {"no_totals": True}, [0.1, 0.3, 0.2]),
        ("arm,wins,n\nA,1,10\nB,1,10\n", COUNTS, [0.1, 0.1]),
        ("arm,wins,n\nA,1,4\nA,2,6\nB,3,10\n", COUNTS, [0.3, 0.3]),
        ("arm,yield\nA,Y\nA,n\nB,yes\n", REWARDS, [0.5, 1]),
        ("Ad 1\tAd 2\tAd 3\n0\t1\t0\n1\t1\t0\n", WIDE, [0.5, 1, 0]),
        ("A,B,C\n1,0,1\n0,1,1\n1,0,0\n0,0,0\n", WIDE, [0.5, 0.25, 0.5]),
        ("0,1\n0,1\n1,1\n", WIDE | {"arm": "0,1"}, [0.5, 1]),
        ("9.99,14.99\n0,1\n1,1\n", WIDE, [0.5, 1]),
        ("Buy now | red,Buy now\n0,1\n1,1\n", WIDE, [0.5, 1]),
        ('id,"A, red",B\n7,0,1\n9,1,1\n', WIDE | {"arm": '"A, red",B'}, [0.5, 1]),
        ("A\tB\n1\t\n\t\n1\t1\n\t\n", WIDE | {"missing": "zero"}, [0.5, 0.25]),
        ('arm,wins,n\nA,30,"1,000"\nB,50,"2,000"\n', COUNTS, [0.03, 0.025]),
        ('arm,wins,n\nA,"1,250","12,500"\nB,5,100\n', COUNTS, [0.1, 0.05]),
        ("arm;wins;n\nA;4,50;1.500\nB;1;100\n", COUNTS, [0.003, 0.01]),
        ("arm,wins,n\nA,1,4\nB,2,4\nTotal,1,8\n", COUNTS | {"no_totals": True}, [0.25, 0.5, 0.125]),
        ("arm,wins,n\nTotal care,1,4\nColgate Total,2,4\n", COUNTS, [0.25, 0.5]),
        ("arm,yield\nTotal,1\nTotal,0\nPartial,1\nPartial,1\n", REWARDS, [0.5, 1]),
        ("kind,arm,yield\nTotal,A,1\nTotal,A,0\nPartial,B,1\n", REWARDS, [0.5, 1]),
        ("A,B\n1,\n,\n1,1\n,\n", WIDE | {"missing": "zero"}, [0.5, 0.25]),
    ],
)
def test_rates(read, text, options, rates):
    (group,) = read(text, **options)
    np.testing.assert_allclose(group.arms.p, [rates], rtol=1e-6)


def test_a_wide_table_of_several_instances(read):
    (group,) = read("A,t,B\n1,x,0\n0,y,0\n1,x,1\n", instance="t", **WIDE)
    assert (group.names, group.arm_names, group.rows) == (("x", "y"), (("A", "B"),) * 2, 3)
    assert group.arms.p.tolist() == [[1, 0.5], [0, 0]]


def test_one_of_many_instances_may_add_up_by_chance(read):
    rows = "".join(f"{t},A,1\n{t},B,2\n{t},C,{3 + t}\n" for t in range(5))
    (group,) = read(f"t,arm,yield\n{rows}", instance="t", **REWARDS)
    assert group.arms.means[0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.zip", "a.CSV.XZ"])
def test_other_formats(tmp_path, name):
    table = pd.DataFrame({"arm": ["NA", "b, c", "NA"], "yield": [1.125, 980, 2]}).set_index("arm")
    writers = {"a.xlsx": table.to_excel, "a.parquet": table.to_parquet}
    writers.get(name, table.to_csv)(tmp_path / name)
    (group,) = read_instances(tmp_path / name, **REWARDS)
    assert (group.arm_names, group.arms.pool.tolist()) == ((("NA", "b, c"),), [1.125, 2, 980])

    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:30])
    with pytest.raises(ValueError, match=f"{name}: cannot read it"):
        read_instances(tmp_path / name, **REWARDS)


def test_a_missing_package_is_named_by_its_extra(tmp_path, monkeypatch):
    pd.DataFrame({"arm": ["a"], "yield": [1]}).to_parquet(tmp_path / "a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ValueError, match=r"pip install 'jaxbandits\[parquet\]'"):
        read_instances(tmp_path / "a.parquet", **REWARDS)


def test_the_limit_is_on_the_text_and_not_the_compressed_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"arm,yield\n" + b"a,1\n" * 1000))
    with pytest.raises(ValueError, match="limit is 1,000"):
        read_instances(tmp_path / "a.gz", **REWARDS)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 12)
    with pytest.raises(ValueError, match="limit is 12"):
        read("arm,yield\na,1\n", **REWARDS)


@needs_data
def test_real_files_match_their_published_summaries():
    (trial,) = read_instances(DATA / "streptomycin.csv", arm="arm", reward="improved")
    np.testing.assert_allclose(trial.arms.p, [[17 / 52, 38 / 55]], rtol=1e-6)

    (corn,) = read_instances(DATA / "corn.tsv", arm="nf", reward="yield")
    means = dict(zip(corn.arm_names[0], corn.arms.means.tolist()[0], strict=True))
    assert (means["N0"], means["N5"]) == pytest.approx((64.97, 72.83), abs=0.005)

    columns = {"arm": "headline", "successes": "clicks", "trials": "impressions"}
    groups = read_instances(DATA / "upworthy.csv", instance="test", **columns)
    assert sorted(np.concatenate([group.numbers for group in groups])) == list(range(4873))
    assert sum((np.asarray(group.arms.p) == 0).sum() for group in groups) == 12

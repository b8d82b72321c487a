import pytest
from hypothesis import given
from hypothesis import strategies as st

from opjoule.bench.faults import NotDeployed
from opjoule.bench.link.messages import PLACES, whole_chunks
from opjoule.bench.rigs import resolve_rig
from opjoule.bench.sim.esp32s3 import POOL_BYTES
from opjoule.bench.targets.microcontroller import plan_memory

VWW_EXAMPLE_BYTES = 96 * 96 * 3


@pytest.mark.parametrize(("psram_bytes", "examples"), [(8 * 2**20, 120), (2 * 2**20, 64)])
def test_the_vww_bank(psram_bytes, examples):
    pools = POOL_BYTES | {"psram": psram_bytes}
    plan = plan_memory(resolve_rig("esp32s3").target, pools, 307_200, VWW_EXAMPLE_BYTES, 120)
    assert plan == (examples, POOL_BYTES["sram"])


@given(
    st.tuples(st.sampled_from(PLACES), st.sampled_from(PLACES), st.sampled_from(PLACES[:2])),
    st.lists(st.integers(0, 300_000), min_size=3, max_size=3),
    st.integers(0, 100_000),
    st.integers(0, 30_000),
    st.none() | st.integers(1024, 100_000),
)
def test_a_plan_never_overfills_a_memory(places, sizes, file_bytes, example_bytes, arena_bytes):
    settings = dict(zip(("inputs_in", "weights_in", "arena_in"), places, strict=True))
    rig = resolve_rig("esp32s3", settings, {"arena_bytes": arena_bytes})
    pools = dict(zip(PLACES, sizes, strict=True))
    try:
        plan = plan_memory(rig.target, pools, file_bytes, example_bytes, 120)
    except NotDeployed as refusal:
        assert refusal.reason == "memory"
        least = (example_bytes, file_bytes, arena_bytes or 0)
        assert any(used(places, least, place) > size for place, size in pools.items())
    else:
        assert 1 <= plan.examples <= 120
        taken = (plan.examples * example_bytes, file_bytes, plan.arena_bytes)
        assert all(used(places, taken, place) <= size for place, size in pools.items())


def used(places, sizes, place):
    return sum(whole_chunks(size) for at, size in zip(places, sizes, strict=True) if at == place)

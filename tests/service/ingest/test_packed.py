import random

from service.ingest.packed import Packed


def test_a_packed_list_reads_as_the_list_that_it_was_made_from():
    rng, packed, plain = random.Random(0), Packed(), []
    for size in (0, 999, 1, 1500, 500, 7):
        items = [rng.random() for _ in range(size)]
        packed.extend(iter(items))
        plain += items
        assert (len(packed), list(packed)) == (len(plain), plain)
        for _ in range(20):
            part = slice(rng.randint(-50, 3100), rng.randint(-50, 3100), rng.randint(1, 3))
            assert packed[part] == plain[part]
    assert [packed[i] for i in (0, 1000, -1)] == [plain[i] for i in (0, 1000, -1)]

from spooflens.core.utils.batching import iter_batches


def test_progress_is_reported_before_each_batch():
    events = []
    for batch in iter_batches("abcde", 2, lambda *report: events.append(report), "Reading"):
        events.append(batch)
    assert events == [("Reading", 0, 5), "ab", ("Reading", 2, 5), "cd", ("Reading", 4, 5), "e"]


def test_shards_have_the_same_batches_as_one_process():
    shards = [list(iter_batches("abcde", 2, shard=slice(rank, None, 2))) for rank in range(2)]
    assert shards == [["ab", "e"], ["cd"]]


def test_empty_input_has_no_batches():
    assert list(iter_batches([], 2)) == []

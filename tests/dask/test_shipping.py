import pickle

from nearfit.dask.shipping import Shipped
from nearfit.neighbours.metrics.user.metric import UserMetric


def test_a_function_arrives_as_one_object_until_what_it_reads_changes():
    scale = [2]
    shipped = Shipped(UserMetric(lambda u, v: scale[0] * abs(u - v)))
    first = pickle.loads(pickle.dumps(shipped))
    assert pickle.loads(pickle.dumps(shipped)) is first
    assert pickle.loads(pickle.dumps(first)) is first
    scale[0] = 3
    assert pickle.loads(pickle.dumps(shipped)).metric.function(0, 1) == 3
    assert first.metric.function(0, 1) == 2

"""The named metrics. A line here makes one known to every interface, and to `nearfit.metrics`."""

from nearfit.neighbours.metrics.angular import Correlation as Correlation
from nearfit.neighbours.metrics.angular import Cosine as Cosine
from nearfit.neighbours.metrics.angular import GreatCircle as GreatCircle
from nearfit.neighbours.metrics.angular import Haversine as Haversine
from nearfit.neighbours.metrics.angular import Sky as Sky
from nearfit.neighbours.metrics.canberra import Canberra as Canberra
from nearfit.neighbours.metrics.discrete import Hamming as Hamming
from nearfit.neighbours.metrics.discrete import Jaccard as Jaccard
from nearfit.neighbours.metrics.dtw import DTW as DTW
from nearfit.neighbours.metrics.minkowski import Chebyshev as Chebyshev
from nearfit.neighbours.metrics.minkowski import Euclidean as Euclidean
from nearfit.neighbours.metrics.minkowski import Manhattan as Manhattan
from nearfit.neighbours.metrics.minkowski import Minkowski as Minkowski
from nearfit.neighbours.metrics.minkowski import SqEuclidean as SqEuclidean
from nearfit.neighbours.metrics.quadratic import InnerProduct as InnerProduct
from nearfit.neighbours.metrics.quadratic import Mahalanobis as Mahalanobis
from nearfit.neighbours.metrics.sparse.tfidf import Tfidf as Tfidf
from nearfit.neighbours.metrics.tables.gaps import NanEuclidean as NanEuclidean
from nearfit.neighbours.metrics.tables.gower import Gower as Gower
from nearfit.neighbours.metrics.tables.shares import BrayCurtis as BrayCurtis
from nearfit.neighbours.metrics.tables.shares import JensenShannon as JensenShannon
from nearfit.neighbours.metrics.tables.standardised import SEuclidean as SEuclidean
from nearfit.neighbours.metrics.text.distances import OSA as OSA
from nearfit.neighbours.metrics.text.distances import Indel as Indel
from nearfit.neighbours.metrics.text.distances import JaroWinkler as JaroWinkler
from nearfit.neighbours.metrics.text.distances import Levenshtein as Levenshtein

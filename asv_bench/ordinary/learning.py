"""Machine learning, single-cell genomics and recommenders."""

import numpy as np

from .inputs import blobs, counts, program, topic_draws


@program(blobs(9000, 5))
def sklearn_spectral_clustering(data):
    from sklearn.cluster import SpectralClustering

    model = SpectralClustering(6, affinity="nearest_neighbors", n_neighbors=10, random_state=0)
    return np.sort(np.bincount(model.fit_predict(data[0])))


@program(blobs(60_000, 4))
def sklearn_label_spreading(data):
    from sklearn.semi_supervised import LabelSpreading

    x, y = data
    model = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.9, max_iter=200)
    return model.fit(x, np.where(np.arange(len(y)) % 20, -1, y)).label_distributions_


def make_documents(scale=1.0):
    row, column, topic = topic_draws(max(200, int(10_000 * scale)), 20_000, 120)
    words = np.array([f"w{k:x}" for k in range(20_000)], object)[column]
    return [" ".join(x) for x in np.split(words, np.flatnonzero(np.diff(row)) + 1)], topic


@program(make_documents)
def sklearn_tfidf_logistic(corpus):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    x = TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(corpus[0])
    return LogisticRegression(C=10, max_iter=200).fit(x, corpus[1]).predict_proba(x)


@program(counts(40_000, 30_000, 120))
def sklearn_ridge(data):
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.linear_model import Ridge

    x, y = TfidfTransformer().fit_transform(data[0]), data[1].astype(float)
    return np.array([Ridge(0.5, solver=s, tol=1e-8).fit(x, y).coef_ for s in ("lsqr", "sparse_cg")])


@program(counts(15_000, 20_000, 120))
def sklearn_nmf(data):
    from sklearn.decomposition import NMF
    from sklearn.feature_extraction.text import TfidfTransformer

    x = TfidfTransformer().fit_transform(data[0])
    return NMF(20, init="nndsvda", max_iter=30, tol=0, random_state=0).fit(x).components_


def make_cells(scale=1.0):
    """Return counts of cells along a trajectory, so that their neighbour graph is connected."""
    from scipy.sparse import csr_matrix

    rng, cells, genes = np.random.default_rng(0), max(200, int(5000 * scale)), 15_000
    level = rng.lognormal(-3, 1.6, genes)
    stages = level * rng.lognormal(0, 0.6, (8, genes))
    rows = []
    for time in rng.uniform(0, 7, cells):
        mean = (1 - time % 1) * stages[int(time)] + time % 1 * stages[int(time) + 1]
        rows.append(rng.poisson(mean * rng.lognormal(0, 0.3)).astype(np.float32))
    return csr_matrix(np.array(rows))


@program(make_cells)
def scanpy_pipeline(data):
    import scanpy as sc

    cells = sc.AnnData(data.copy())
    sc.pp.filter_cells(cells, min_genes=200)
    sc.pp.filter_genes(cells, min_cells=3)
    sc.pp.normalize_total(cells, target_sum=1e4)
    sc.pp.log1p(cells)
    sc.pp.highly_variable_genes(cells, n_top_genes=2000)
    cells = cells[:, cells.var.highly_variable].copy()
    sc.pp.pca(cells, n_comps=50)
    sc.pp.neighbors(cells, n_neighbors=15, method="gauss", transformer="sklearn")
    sc.tl.diffmap(cells)
    return np.r_[cells.uns["pca"]["variance_ratio"], cells.uns["diffmap_evals"]]


@program(counts(40_000, 10_000, 40, np.float32))
def implicit_bm25_als(data):
    from implicit.als import AlternatingLeastSquares
    from implicit.nearest_neighbours import BM25Recommender, bm25_weight

    plays = data[0]
    neighbours = BM25Recommender(K=50, num_threads=1)
    neighbours.fit(plays, show_progress=False)
    model = AlternatingLeastSquares(32, iterations=3, random_state=0, num_threads=1, use_gpu=False)
    model.fit(bm25_weight(plays, K1=100, B=0.8).tocsr(), show_progress=False)
    scores = model.recommend(np.arange(200), plays[:200])[1]
    return np.r_[scores.ravel(), np.log1p(neighbours.similarity.data.sum())]

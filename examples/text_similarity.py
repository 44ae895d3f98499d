"""Each document's nearest neighbours by the cosine of TF-IDF, without the whole product."""

import numpy as np

import sptensor as st

rng = np.random.default_rng(0)
documents, vocabulary, length = 2000, 20_000, 80
# A document has common words, and words from one of 100 topics.
topic = rng.integers(0, 100, documents)
common = rng.zipf(1.3, (documents, length // 2)) % vocabulary
special = 200 * topic[:, None] + rng.integers(0, 200, (documents, length // 2))
words = np.hstack([common, special]).ravel()
rows = np.repeat(np.arange(documents), length)
counts = st.csr_array((np.ones(len(words)), (rows, words)), shape=(documents, vocabulary))

idf = np.log((1 + documents) / (1 + counts.count_nonzero(axis=0)))
tfidf = st.normalize(counts * idf).tocsr()

itself = st.eye_array(documents)
neighbours = st.matmul(tfidf, tfidf.T, mask=itself, complement=True, topk=5, threshold=0.05)

document, neighbour = neighbours.nonzero()
agreement = np.mean(topic[document] == topic[neighbour])
print(f"{agreement:.1%} of {neighbours.nnz} neighbours share their document's topic")

"""Small corpora and models whose right answers are known."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def topic_lines(topics=10, size=20, lines=4000, length=10, seed=0):
    """Each line draws from one topic. The word `t3w7` is word 7 of topic 3, and low numbers are frequent."""
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(2, size + 2)
    drawn = random.choice(size, (lines, length), p=shares / shares.sum())
    return [
        " ".join(f"t{t}w{w}" for w in row) for t, row in zip(random.integers(topics, size=lines), drawn, strict=True)
    ]


def write_topics(file, **options):
    file.write_text("\n".join(topic_lines(**options)) + "\n")
    return file


def purity(words, vectors, k=5):
    """The share of each word's nearest neighbours that lie in its own topic."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = unit @ unit.T - 2 * np.eye(len(unit))
    topic = np.array([word.partition("w")[0] for word in words])
    return (topic[np.argsort(-cosines, axis=1)[:, :k]] == topic[:, None]).mean()


def sentences_of(block):
    words = block.words.take(block.ids).to_pylist()
    return [words[start:stop] for start, stop in itertools.pairwise(block.offsets)]


def read_corpus(*paths, **settings):
    """What the reader makes of files: the sentences, and the accounts, whose sums are checked here."""
    from sgspark.config import Config
    from sgspark.io.listing import find_files
    from sgspark.readers.reader import CorpusKind, Reader

    config, files = Config().updated(settings), find_files(paths)
    reader = Reader.for_files(files, config)
    stream, accounts = reader.read_on_this_thread(files, slots=3)
    blocks = list(stream)
    accounts = sum((block.accounts for block in blocks), accounts)
    sentences = [sentence for block in blocks for sentence in sentences_of(block) if sentence]
    used = len(sentences)
    if reader.kind is CorpusKind.EVENTS:  # a row is a token
        used = sum(map(len, sentences)) + accounts.dropped_tokens.total()
    assert accounts.rows + accounts.cuts == used + accounts.dropped_rows.total()
    return sentences, accounts


def read_shards(folder):
    """All of a prepared folder's triples, in order."""
    return pa.concat_tables(pq.ParquetFile(file).read() for file in sorted(folder.glob("triples/*/*.parquet")))


def read_pairs(folder):
    words = pq.read_table(folder / "vocab.parquet")["word"].to_pylist()
    return [(words[row["center"]], words[c]) for row in read_shards(folder).to_pylist() for c in row["contexts"]]


def save_model(folder, vectors, tokenized=True):
    """A model folder for a mapping of words to vectors."""
    from sgspark.config import Config
    from sgspark.data.corpus import Corpus, write_vocabulary
    from sgspark.io.location import Location
    from sgspark.io.manifest import write_manifest
    from sgspark.model.card import CARD, ModelCard
    from sgspark.model.training_summary import Training
    from sgspark.model.weights_file import write_weights

    matrix, config, place = np.array(list(vectors.values()), np.float32), Config(), Location.of(folder)
    place.make_folder()
    vocabulary = pa.table({"word": list(vectors), "count": np.arange(len(vectors), 0, -1)})
    corpus = Corpus(
        files=1, sentences=10, tokens=100, distinct_words=len(vectors), known_tokens=90, tokenized=tokenized
    )
    training = Training(
        device="cpu",
        kernel="numba",
        workers=1,
        threads=1,
        triples=90,
        pairs=300,
        rounds=16,
        traffic=0,
        seconds=1.0,
        kernel_seconds=0.5,
        merge_seconds=0.1,
        checkpoint_seconds=0.0,
        peak_memory=10**8,
        epoch_loss=[2.5],
        loss_curve=[(1.0, 2.5)],
    )
    words, dim = matrix.shape
    card = ModelCard(
        created="2027-01-01T00:00:00+00:00",
        fingerprint="",
        words=words,
        dim=dim,
        tokenizer=config.tokenizer if tokenized else None,
        settings=config,
        corpus=corpus,
        training=training,
        resumed_from_round=0,
        stage_seconds={},
        vocabulary=write_vocabulary(place, vocabulary),
        weights=write_weights(place, words, dim, [matrix, -matrix]),
    )
    write_manifest(place / CARD, card)
    return folder

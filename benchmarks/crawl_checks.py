"""Checks a trained bundle on the outside suite's `report` half, for what the suite's own figures do not show.

    python benchmarks/crawl_checks.py BUNDLE

How many flags does the fast tier keep? Does markup change a flag? Does a term that is accepted after training count?
The terms and sentences here are model-written, and no frame has them.
"""

import argparse
import tempfile
from itertools import cycle, product
from pathlib import Path

import numpy as np

from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware, keep_freed_memory
from uncloak.tasks.predictor import Predictor
from uncloak.warehouse.datasets.outside import SETS, sample_of
from uncloak.warehouse.inputs.examples import lexicon_table, read_lexicon
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Array, Entry
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.tables.training import LEXICONS

THREADS = {"zh": "sccd", "vi": "vihsd"}
MARKUP = [
    "{} https://t.cn/A6x9zQ1b",
    "@user_4821 {}",
    '<div class="post">{}<br /></div>',
    "{}[doge][doge]",
    "{}\nSent from my iPhone using Tapatalk",
]
INVENTED_TERMS = {
    "zh": "咕噜怪,啪叽虫,闸瓦精,电纸龟,芋泥侠,团雾仔,卡布嘟,漏勺客,喷泉佬,薄荷墩,"
    "噗嗤菌,瓦楞鸭,陀螺姐,蓝莓兽,木耙,咔嘟,豆沙锤,斑马桩,海带哥,塔塔咪",
    "vi": "bí bù,củ zoi,mít tộp,lò xo héo,khoai lét,tép khìn,bột nhõe,cà rẹt,ốc lùng,gáo nhè,"
    "xoài ực,đũa lọp,nấm xịch,bọ rùm,cối tịt,mắm phèng,sứa khọt,ổi tọng,rổ nhụi,zịt lóp",
}
SENTENCES = {
    "zh": [
        "发这种东西的人不是{}是什么",
        "评论区又来了一堆{}",
        "你全家都是{}",
        "这年头什么{}都能上网了",
        "说你是{}都抬举你了",
        "少在这装，{}",
        "怎么哪都有你这个{}",
        "他从小到大就是个{}，改不了的",
        "跟{}没什么好说的，拉黑了",
        "也就{}才会信这个",
    ],
    "vi": [
        "đăng cái này thì đúng là {} rồi",
        "lại thêm một đám {} vào bình luận",
        "cả nhà mày toàn {}",
        "thời nay {} nào cũng lên mạng được",
        "gọi mày là {} còn nhẹ đấy",
        "bớt diễn đi đồ {}",
        "sao chỗ nào cũng thấy thằng {} này",
        "nó từ bé đã là {} rồi, không sửa được",
        "nói chuyện với loại {} phí lời",
        "chỉ có bọn {} mới tin cái này",
    ],
}


def flags(predictor: Predictor, texts: list[str]) -> Array:
    return np.array([bool(flag) for flag in predictor.verdicts(texts)["flagged"].to_pylist()])


def check_fast_tier(predictor: Predictor, full: Predictor, texts: list[str]) -> None:
    verdicts, in_full = predictor.verdicts(texts).to_pydict(), flags(full, texts)
    kept = np.array(list(map(bool, verdicts["flagged"])))[in_full]
    print(f"The fast tier decides {verdicts['scored_by'].count('fast') / len(texts):.1%} of {len(texts):,} posts")
    print(f"and keeps {kept.sum():,} of {len(kept):,} flags ({kept.mean():.1%}). {predictor.audit(texts)}")


def check_markup(predictor: Predictor, texts: list[str]) -> None:
    marked = [markup.format(text) for text, markup in zip(texts, cycle(MARKUP))]
    print(f"Markup changes {(flags(predictor, texts) != flags(predictor, marked)).sum()} flags of {len(texts)} posts.")


def check_invented_terms(predictor: Predictor, hardware: Hardware, others: list[str]) -> None:
    lang = predictor.bundle.recipe.lang
    terms = INVENTED_TERMS[lang].split(",")
    insults = [sentence.format(term) for sentence, term in product(SENTENCES[lang], terms)]
    with tempfile.TemporaryDirectory() as folder:
        with predictor.bundle.derive(Path(folder, "bundle")) as derived:
            path = FeaturizerFiles(derived.featurizer).lexicon
            entries = [*read_lexicon(path), *(Entry(term, "phrase", lang, OWN, OWN) for term in terms)]
            LEXICONS.write_version(lexicon_table(entries), path)
        accepted = Predictor(Path(folder, "bundle"), hardware)
        before, after = (flags(each, insults).mean() for each in (predictor, accepted))
        changed = (flags(predictor, others) != flags(accepted, others)).sum()
    print(f"Of {len(insults)} insults with invented terms, {before:.1%} are flagged; once accepted, {after:.1%}.")
    print(f"That changes {changed} flags of {len(others):,} other posts.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    folder, hardware = parser.parse_args().bundle, Hardware.choose()
    keep_freed_memory()
    lang = Bundle(folder).recipe.lang
    texts = [post.text for post in sample_of("report", SETS[lang][THREADS[lang]](Settings.from_env()))]
    predictor = Predictor(folder, hardware)
    if predictor.bundle.manifest.fast_tier:
        check_fast_tier(predictor, Predictor(folder, hardware, fast_tier=False), texts[:4000])
    check_markup(predictor, texts[:500])
    check_invented_terms(predictor, hardware, texts[:1500])


if __name__ == "__main__":
    main()

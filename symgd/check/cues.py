"""What prose can settle that formulas leave open. A cue counts as a whole word, in any case."""

from __future__ import annotations

import re


def _cue(words: str, anywhere: str = "") -> re.Pattern[str]:
    """`anywhere` is for scripts that put no spaces between words."""
    return re.compile(rf"(?<![a-z])(?:{words})(?![a-z])" + f"|{anywhere}" * bool(anywhere), re.I)


ASCENT = _cue(
    r"ascent|maximi[sz]\w+|(?<!negative log.)(?<!negative )likelihood|vraisemblance|verosimilitud",
    "上升|最大|似然|尤度|правдоподоб",
)
DESCENT = _cue(r"gradient descent", "梯度下降|勾配降下|경사 ?하강")
EXTREMUM = _cue(r"m(in|ax)im\w+|optim\w+", "最[小大优]")
REWARD = _cue(r"rewards?|policy|utility|adversar\w+|attack\w*|ELBO", "奖励|策略|对抗")
CLIMBING = _cue(r"gradient ascent", "梯度上升")
GRADIENT = _cue(r"gradient(?! descent| ascent)|derivative|(?<!z.)score", "梯度(?!下降)|导数|勾配")
HESSIAN = _cue(r"hessian|second derivative")
LOG_LIKELIHOOD = _cue(r"taking (the )?log\w*|(?<!negative )log.?likelihood")
ABSORBED = _cue(
    r"absorb(s|ed|ing)?|(fold|merg|lump)\w* (\S+ ){0,3}(into|with)|constant factors?|rescales?"
    r"|(drop|ignor|omit|remov)\w* (\S+ ){0,2}(\$?2\$?|factors?|constants?)"
    r"|up to a (constant|factor)",
    "吸收|并入|忽略常数|省略|常数",
)
CONSTANT = _cue(r"[ck]onstante?s?|drop\w*|omit\w*|ignor\w+", "констант|常数|定数|상수")
INTERCEPT = _cue(r"bias|intercept", "偏置|截距")
FOLDED = _cue(
    r"column of (all )?(ones|1s?)|ones column|augment\w*"
    r"|(bias|intercept)[^.]{0,30}(absorbed|folded)"
    r"|(absorb|fold|hide)\w* (\S+ ){0,3}(bias|intercept)",
    "增广|全为? ?1|一列 ?1",
)
SYMMETRIC = _cue(
    r"s[iy]mm?[eé]tr\w+|diagonal\w*|covariance matri\w+|definite",
    "[对對対][称稱角]|대칭|симметр",
)
GENERAL = _cue(r"(not|non).?symmetric|any|arbitrary|general")
ONE_EXAMPLE = _cue(
    r"(single|one|each|per|a given|individual|particular)[- ](training |data )?"
    r"(example|sample|point|row|observation|instance|pattern|pair)|stochastic|sgd|online",
    "单个|一个样本|随机梯度|確率的|стохаст",
)
BATCH = _cue(
    r"(?<!mini-)(?<!mini )batch gradient descent|all the examples|adding up|summing"
    r"|(whole|entire|full) (training |data ?)?(set|batch)"
)
EVERY_CASE = _cue(r"(for|in) (any|every|all|both|either|general)|includ(ed|ing)")
_NEGATION = re.compile(r"(\b(not|no|non|never)|n't)[ -](\w+ )?$|[不非未]$", re.I)
IMPLIED_SUM = _cue(
    r"einstein|repeated ind\w+|sum(med|ming) (\w+ )?over"
    r"|sum\w* [^.]{0,40}(implied|understood|omitted)",
    "爱因斯坦|省略求和",
)
CENTRED = _cue(r"cent(e?r)ed|zero.mean|standardi[sz]ed", "中心化|标准化")
NOISE = _cue(r"noise|errors?|residuals?|gaussian|normal|prior|weights?", "噪声|误差")
INPUTS = _cue(r"features?|inputs?|predictors?|covariates?|columns?|x", "特征")
OUTPUTS = _cue(r"targets?|outputs?|responses?|labels?|y", "标签")
ONE_HOT = _cue(r"one.?hot|1-of-\S+", "独热")
SOFTMAX = _cue(r"softmax|cross.?entropy", "交叉熵")
BINARY = _cue(r"0 or 1|zeros and ones|binary|bernoulli", "二分类|二値")
LINEAR = _cue(
    r"linear regression|r[ée]gres+i[oó]n lin[ée]a\w+|lineare regression",
    "线性回归|線性迴歸|線形回帰|선형 ?회귀|линейн\\w+ регресс",
)
OTHER_MODEL = _cue(
    r"ridge|lasso|weighted|generali[sz]ed|regulari[sz]\w+|penal\w+|polynomial|non.?linear|neural"
    r"|network|neuron|multinomial|softmax|tanh|relu|unlike",
    "岭|加权|正则|多项式|非线性|神经",
)
LEAST_SQUARES = _cue(
    r"least.squares?|normal equations?|OLS", "最小二乘|正规方程|正規方程|정규 ?방정식"
)
SIGMOID = _cue(r"sigmoid\w*|logisti\w+", "逻辑|シグモイド")
OTHER_ACTIVATION = _cue(r"is (the )?(tanh|relu)|(any|arbitrary|generic) activation")
DIGAMMA = _cue(r"digamma")
SQUARE = _cue(r"(is|a|be) square")
CONDITION = _cue(
    r"if|when|whenever|case|positive|negative|si|wenn|falls|если|при", "[当若]|如果|のとき"
)
REWRITING = _cue(
    r"expand\w*|multipl\w+ (\w+ )?out|rewrit\w+|substitut\w+|simplif\w+|plug\w*|brackets|recall"
    r"|writ\w+ out|therefore|hence|développ\w+|desarroll\w+|ausmultipl\w+",
    "展开|代入|化简|раскро",
)
FRESH_START = _cue(
    r"defin\w+|instead|convenien\w+|let|suppose|consider|another|example|exercise|sometimes|often"
    r"|alternativ\w+|average|mean|where|or",
    "定义|方便",
)
RESCALING = _cue(r"half|halv\w+|(re)?scal(e|ed|ing)|convenien\w+", "方便")
REPLACING = _cue(r"(re)?defin\w+|instead|another|alternativ\w+", "定义")
SHAPE = _cue(r"(shape|dimensions?) (of|check)\W*$")
STEP = _cue(r"after (one|a|the first) (step|update|iteration)|new values?|updated?")
OPTIMUM = _cue(r"minim\w+|maxim\w+|optim\w+|solution|solv\w+|estimat\w+|zero|normal equations?")


def affirms(cue: re.Pattern[str], prose: str) -> bool:
    """Whether the prose has the cue with no "not" just before it."""
    starts = (found.start() for found in cue.finditer(prose))
    return any(not _NEGATION.search(prose[max(0, at - 30) : at]) for at in starts)


def sentences(prose: str) -> list[str]:
    return re.split(r"[.;。]", prose)


def last_sentence(prose: str) -> str:
    return re.split(r"[.。!?]\s|\n#.*\n", prose.rstrip())[-1]

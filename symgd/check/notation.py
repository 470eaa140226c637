"""The LaTeX that the checker knows, and the conventions of the field, as tables."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _commands(text: str) -> frozenset[str]:
    return frozenset("\\" + name for name in text.split())


_GREEK = (
    "alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi "
    "pi rho sigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Phi Psi "
    "Omega Upsilon ell"
)
GREEK = dict(zip(_GREEK.split(), "αβγδεεζηθθικλμνξπρστυφφχψωΓΔΘΛΞΠΦΨΩΥℓ", strict=True))

# Each spelling, under the token that it stands for: (kind, text).
_SPELLINGS = {
    ("SIGN", "+"): "+",
    ("SIGN", "-"): "- − –",
    ("TIMES", "·"): r"\cdot \cdotp \bullet . · ⋅ ∙",
    ("TIMES", "*"): r"* \* \ast \star ∗",
    ("TIMES", "×"): r"\times ×",
    ("TIMES", "/"): r"/ \div",
    ("TIMES", "⊙"): r"\odot \circ ⊙",
    ("RELATION", "="): r"= ＝ \equiv \triangleq \doteq",
    ("RELATION", ":="): r"\leftarrow \gets \longleftarrow \Leftarrow \coloneqq ← ≔",
    ("RELATION", "≈"): r"\approx \simeq \propto ≈ ∝",
    ("RELATION", "<"): r"< \lt",
    ("RELATION", ">"): r"> \gt",
    ("RELATION", "≤"): r"\le \leq \leqslant \preceq ≤",
    ("RELATION", "≥"): r"\ge \geq \geqslant \succeq \succ ≥",
    ("RELATION", "≠"): r"\ne \neq ≠",
    ("RELATION", "∈"): r"\in ∈",
    ("RELATION", "~"): r"\sim",
    ("RELATION", "↦"): r"\mapsto",
    ("BREAK", "⇒"): r"\Rightarrow \implies \Longrightarrow \iff \Leftrightarrow \therefore "
    r"\Longleftrightarrow \longrightarrow \rightarrow \to → ⇒ ⟹ ⇔",
    ("BREAK", "for"): r"\forall ∀",
    ("BREAK", ":"): ": ： \\colon",
    ("BREAK", "since"): r"\because",
    ("GAP", ""): r"\quad \qquad \hfill",
    ("ROW", ""): r"\\ \newline \cr",
    ("CELL", ""): "&",
    ("COMMA", ","): ", ; ， ； 。",
    ("OPEN", "("): r"( \lgroup （",
    ("OPEN", "["): r"[ \lbrack",
    ("OPEN", "{"): r"\{ \lbrace",
    ("OPEN", "⟨"): r"\langle",
    ("CLOSE", ")"): r") ] \} \rgroup \rbrack \rbrace \rangle ）",
    ("BAR", "|"): r"| \vert \lvert \rvert \mid",
    ("BAR", "‖"): r"\| \Vert \lVert \rVert \parallel ‖ ∥",
    ("OPERATOR", "sum"): r"\sum \Sigma ∑ Σ",
    ("OPERATOR", "prod"): r"\prod ∏",
    ("OPERATOR", "∂"): r"\partial \part ∂",
    ("OPERATOR", "∇"): r"\nabla \triangledown \bigtriangledown ∇",
    ("DOTS", "…"): r"\dots \cdots \ldots \vdots \ddots \dotsb \dotsc … ⋯",
    ("PRIME", "'"): r"' \prime ′ ’",
    ("BANG", "!"): "!",
    ("NAME", "⊤"): r"\top \intercal ⊤",
    ("NAME", "†"): r"\dagger",
}
TOKENS = {spelling: token for token, text in _SPELLINGS.items() for spelling in text.split()}

TOKENS["\\\n"] = ("ROW", "")  # Markdown has eaten one of the two backslashes

FRACTIONS = _commands("frac dfrac tfrac cfrac nicefrac")
BOLD = _commands("mathbf boldsymbol bm pmb vec overrightarrow underline bold textbf symbf")
UPRIGHT = _commands("mathrm mathit mathsf mathtt operatorname")
TEXT = _commands("text textrm textit textsf texttt textnormal mbox hbox emph textbf")
SCRIPT = _commands("mathcal mathscr mathfrak")
ACCENTS = {r"\hat": "\u0302", r"\widehat": "\u0302", r"\tilde": "\u0303", r"\widetilde": "\u0303"}
HAT, BAR, CURLY = "\u0302", "\u0304", "\u0330"  # combining marks that become part of a name
SIZERS = _commands(
    "left right middle big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr Biggl Biggr bigm"
)
IGNORED = {" ", "~", "\\ ", "$"} | _commands(
    ", ; : ! > displaystyle textstyle scriptstyle limits nolimits nonumber notag small large "
    "Large LARGE huge Huge normalsize footnotesize tiny rm it cal sf tt thinspace enspace space "
    "boxed mathop mathrel mathbin mathord ensuremath smash allowbreak displaybreak hline qed "
    "qedhere square blacksquare checkmark cancel bcancel mathclap shoveleft shoveright fbox"
)
IGNORED_WITH_ARGUMENT = _commands(
    "tag label color textcolor colorbox hspace vspace phantom hphantom vphantom intertext "
    "shortintertext underset overset stackrel eqref ref require"
)
MATRICES = _words("matrix bmatrix pmatrix Bmatrix smallmatrix")

FUNCTIONS = {
    name: name
    for name in _words(
        "exp log sqrt abs sin cos tan sec cot csc sinh cosh tanh sech arctan arcsin arccos sign "
        "max min sigmoid softplus relu logit diag tr mean clip det argmin argmax"
    )
} | {"ln": "log", "sgn": "sign", "atan": "arctan", "asin": "arcsin", "acos": "arccos"}
FUNCTIONS |= {"trace": "tr", "expit": "sigmoid", "logistic": "sigmoid"}

# Words that stand in formulas without \text, and are no product of letters.
WORDS = _words("MSE RSS SS SSE SSR MAE RMSE NLL BCE loss Loss cost Cost arg new old pred true")
CONNECTIVES = re.compile(
    r"[(\[,.;:，。（]|(for|if|when|where|with|and|or|so|then|thus|hence|since|by|using|because|let"
    r"|otherwise|else|elsewhere|i\.e|s\.t|repeat|until|gives|therefore|at|as|we|is|set|si|sinon"
    r"|pour|para|für|falls|sonst|und|et|если|иначе|где|для)\b"
    r"|其中|其他|其它|否则|如果|对于|所以|因此|[当若即则令且和]",
    re.IGNORECASE,
)

# Letters with a customary meaning.
FEATURES = _words("x X φ Φ")
TARGETS = _words("y Y t")
WEIGHTS = _words("θ Θ w W β ω b")
COUNTS = _words("m n N M")
INDICES = _words("i j k l n t")
NOISE = _words("ε e u")
REPORTED = NOISE | _words("g r err RMSE R² r² s²")  # they depend on the fit, but are not minimised
POSITIVE = _words("α η λ δ τ γ σ ρ")
FUNCTION_LETTERS = _words("f g h F J L ℓ σ φ ψ")

# What prose can settle that formulas leave open.
CUES = {
    "ascent": r"ascent|maximi[sz]|likelihood|上升|最大|似然"
    r"|vraisemblance|verosimilitud|правдоподоб",
    "descent": r"minimi[sz]",
    "gradient": r"(gradient(?! descent)|derivative|梯度(?!下降)|导数)[^.。]*$",
    "absorbed": r"(^|[.。])((?!bias|intercept|偏置|截距)[^.。])*?(absorb|constant factor|吸收|并入"
    r"|(fold|merg|lump)\w* (\w+ ){0,3}(into|with))(?![^.。]{0,20}(bias|intercept|偏置|截距))",
    "constant": r"[ck]onstant|costante|констант|常数|定数|상수",
    "symmetric": r"s[iy]mm?[eé]tr|diagonal|covarian|definite?\b|[对對対][称稱角]|대칭|симметр",
    "one example": r"single|(?<!t )\bone (training )?(example|sample|point|row|observation)"
    r"|for the -?th |stochastic|sgd|单个|一个样本|随机梯度",
    "implied sum": r"einstein|repeated ind|\bsum(med|ming) (\w+ )?over|爱因斯坦|省略求和"
    r"|\bsum\w* [^.]{0,40}(impli|understood|omitted)|(impli|omit|drop)\w* (the )?sum",
    "ones": r"column of (all )?(ones|1)|ones column|全为? ?1|一列 ?1",
    "no intercept": r"augment|(absorb|fold|drop|omit|ignor)\w* (\S+ ){0,3}(bias|intercept)|增广"
    r"|(bias|intercept)[^.]{0,30}(absorbed|folded|part of)",
    "up to a constant": r"(ignor\w+|omit\w*|up to) (\w+ ){0,2}(factor|constant)|忽略常数",
    "condition": r"\b(if|when|whenever|case|si|wenn|falls|если|при)\b|[当若]|如果|のとき",
    "English": r"\b(the|and|with|where|then|that|this)\b",
    "aside": r"\bOLS\b|ordinary|unregulari|unpenali|recall|compare|reduces to|special case"
    r"|普通",
    "sigmoid": r"sigmoid|logisti|逻辑",
    "rewriting": r"expand|multipl\w+ (\w+ )?out|rewrit|substitut|simplif|plug|bracket|equivalent"
    r"|(matrix|vector\w*) (form|notation)|vectori[sz]|展开|代入|化简|矩阵形式|向量化|写成|改写"
    r"|développ|desarroll|ausmultipl|раскро",
    "fresh start": r"(^|\n)#|\\(sub)*section|\\paragraph|\\item|defin|instead|convenien|\blet\b"
    r"|suppose|consider|another|example|exercise|sometimes|often|alternativ|average|定义|方便",
}

ABSORBABLE = "the direction is right, so a learning rate can absorb it"

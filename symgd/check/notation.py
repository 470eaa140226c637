"""The LaTeX that the checker knows, and the conventions of the field, as tables."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _commands(text: str) -> frozenset[str]:
    return frozenset("\\" + name for name in text.split())


_GREEK = (
    "alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi "
    "pi rho sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi "
    "Pi Sigma Phi Psi Omega Upsilon ell"
)
GREEK = dict(zip(_GREEK.split(), "αβγδεεζηθθικλμνξπρσςτυφφχψωΓΔΘΛΞΠΣΦΨΩΥℓ", strict=True))
GREEK |= {f"var{name}": letter for name, letter in GREEK.items() if name[0].isupper()}

# Each spelling, under the token that it stands for: (kind, text).
_SPELLINGS = {
    ("SIGN", "+"): "+",
    ("SIGN", "-"): "- − –",
    ("TIMES", "·"): r"\cdot \cdotp \centerdot \bullet . · ⋅ ∙ • ・ @",
    ("TIMES", "*"): r"* \* \ast \star ∗",
    ("TIMES", "×"): r"\times ×",
    ("TIMES", "/"): r"/ \div \oslash",
    ("TIMES", "⊙"): r"\odot \circ \bigodot ⊙ ∘",
    ("RELATION", "="): r"= ＝ \equiv \triangleq \doteq",
    ("RELATION", ":="): r"\leftarrow \gets \longleftarrow \Leftarrow \larr \coloneqq ← ≔",
    ("RELATION", "≈"): r"\approx \simeq \cong ≈",
    ("RELATION", "∝"): r"\propto ∝",
    ("RELATION", "<"): r"< \lt",
    ("RELATION", ">"): r"> \gt",
    ("RELATION", "≤"): r"\le \leq \leqslant \preceq ≤",
    ("RELATION", "≥"): r"\ge \geq \geqslant \succeq \succ ≥",
    ("RELATION", "≠"): r"\ne \neq ≠",
    ("RELATION", "∈"): r"\in ∈",
    ("RELATION", "~"): r"\sim",
    ("RELATION", "↦"): r"\mapsto",
    ("BREAK", "⇒"): r"\Rightarrow \implies \Longrightarrow \iff \Leftrightarrow \therefore "
    r"\Longleftrightarrow \longrightarrow \rightarrow \to → ⇒ ⟹ ⇔ \leftrightarrow \leadsto "
    r"\rightsquigarrow \leftrightharpoons \rightleftharpoons \Rarr \rarr \impliedby",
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
    ("OPERATOR", "sum"): r"\sum ∑",
    ("OPERATOR", "prod"): r"\prod ∏",
    ("OPERATOR", "∂"): r"\partial \part ∂",
    ("OPERATOR", "∇"): r"\nabla \triangledown \bigtriangledown ∇",
    ("DOTS", "…"): r"\dots \cdots \ldots \vdots \ddots \dotsb \dotsc \hdots … ⋯",
    ("PRIME", "'"): r"' \prime ′ ’",
    ("BANG", "!"): "!",
    ("NAME", "⊤"): r"\top \intercal \T ⊤",
    ("NAME", "Δ"): r"\vartriangle \triangle",
    ("NAME", "∅"): r"\emptyset \varnothing ∅",  # typed for a φ
    ("NAME", "†"): r"\dagger †",
    ("NAME", "P"): r"\Pr",
}
TOKENS = {spelling: token for token, text in _SPELLINGS.items() for spelling in text.split()}

TOKENS["\\\n"] = ("ROW", "")  # Markdown has eaten one of the two backslashes

FRACTIONS = _commands("frac dfrac tfrac cfrac nicefrac")
BOLD = _commands("mathbf boldsymbol bm pmb vec overrightarrow underline bold textbf symbf")
UPRIGHT = _commands("mathrm mathit mathsf mathtt operatorname")
TEXT = _commands("text textrm textit textsc textsf texttt textnormal mbox hbox emph textbf")
SCRIPT = _commands("mathcal mathscr mathfrak")
BLACKBOARD = _commands("mathbb mathbbm mathds Bbb")
ACCENTS = {r"\hat": "\u0302", r"\widehat": "\u0302", r"\tilde": "\u0303", r"\widetilde": "\u0303"}
ACCENTS |= {r"\mathring": "\u030a", r"\check": "\u030c", r"\breve": "\u0306"}
HAT, BAR, CURLY = "\u0302", "\u0304", "\u0330"  # combining marks that become part of a name
SIZERS = _commands(
    "left right middle big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr Biggl Biggr bigm"
)
IGNORED = {" ", "~", "\\ ", "$", "\u200b", "\u2061"} | _commands(
    ", ; : ! > displaystyle textstyle scriptstyle limits nolimits nonumber notag small large "
    "Large LARGE huge Huge normalsize footnotesize tiny rm it cal sf tt thinspace enspace space "
    "boxed mathop mathrel mathbin mathord ensuremath smash allowbreak displaybreak hline qed "
    "qedhere square blacksquare checkmark cancel bcancel mathclap shoveleft shoveright fbox "
    "displaylines inline bigskip medskip smallskip noindent centering framebox "
    "[ ] ( )"
)
IGNORED_WITH_ARGUMENT = _commands(
    "tag label color textcolor colorbox hspace vspace phantom hphantom vphantom intertext "
    "shortintertext stackrel eqref ref require mspace dpi cancelto setcounter"
)
# Courses keep their macros in another file, and name them alike: \bx, \vtheta, \xv, \cL, \yhat.
_LETTER = "|".join([*GREEK, "[a-zA-Z]"])
CUSTOMARY_MACROS = (
    (re.compile(rf"(?:b|v|bf|bm|bs|vec|mat|m(?=[A-Z]))({_LETTER})"), r"\mathbf"),
    (re.compile(rf"({_LETTER})(?:v|b|vec|mat|bf)"), r"\mathbf"),
    (re.compile(r"(?:c|cal|mc)([A-Z])"), r"\mathcal"),
    (re.compile(r"([A-Z])cal"), r"\mathcal"),
    (re.compile(rf"({_LETTER})(?:h|hat)"), r"\hat"),
    (re.compile(r"(R)(?:R|eals?)"), r"\mathbb"),
)
MATRICES = _words("matrix bmatrix pmatrix Bmatrix smallmatrix")

FUNCTIONS = {
    name: name
    for name in _words(
        "exp log sqrt abs sin cos tan sec cot csc sinh cosh tanh sech arctan arcsin arccos sign "
        "max min sigmoid softplus relu logit diag tr mean clip det softmax erf argmin argmax"
    )
} | {"ln": "log", "sgn": "sign", "atan": "arctan", "asin": "arcsin", "acos": "arccos"}
FUNCTIONS |= {"trace": "tr", "expit": "sigmoid", "logistic": "sigmoid"}

# Words that stand in formulas without \text, and are no product of letters.
WORDS = _words(
    "MSE RSS SS SSE SSR MAE RMSE NLL BCE loss Loss cost Cost arg new old pred true net out temp "
    "tmp lr MLE MAP OLS Pr Var Cov"
)
CONNECTIVES = re.compile(
    r"[(\[,.;:，。（]|(for|if|when|where|with|and|or|so|then|thus|hence|since|by|using|because|let"
    r"|otherwise|else|elsewhere|i\.e|s\.t|repeat|until|gives|therefore|at|as|we|is|set|si|sinon"
    r"|pour|para|für|falls|sonst|und|et|если|иначе|где|для)\b"
    r"|其中|其他|其它|否则|如果|对于|所以|因此|[当若即则令且和]",
    re.IGNORECASE,
)

# Letters with a customary meaning. They only say which reading to try first.
FEATURES = _words("x X φ Φ")
TARGETS = _words("y Y t")
DATA = FEATURES | TARGETS
WEIGHTS = _words("θ Θ w W β ω b")
COUNTS = _words("m n N M")
INDICES = _words("i j k l m n t")
LAYERS = _words("l L ℓ")
LAYER_NAMES = _words("h o H O")  # hidden and output
STANDARD = _words("I 𝟙 π")  # these need no definition, and are no inputs
NOISE = _words("ε e u")
CONSTANTS = _words("α η λ δ τ γ σ ρ ε")
FUNCTION_LETTERS = _words("f g h F J L ℓ σ φ ψ Γ")
ACTIVATIONS = _words("g f φ")
PROBABILITIES = _words("P p Pr q")
MODELS = _words("h f") | {"y" + HAT, "Y" + HAT}
LOSSES = _words("j l ℓ e c ξ mse rss sse ssr mae nll bce ce ll loss cost error")  # in lower case

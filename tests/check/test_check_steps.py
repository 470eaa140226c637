"""Steps that are judged by their neighbours or by their form, and readings that once misled."""

import pytest
from shorthand import verdicts

import symgd
from symgd.check import limits

LINE = r"J = \frac1{2m} \sum_{i=1}^m (w x_i + b - y_i)^2"
WEIGHTED = r"W = \text{diag}(w_1, \dots, w_n); S = (y - X\beta)^T W (y - X\beta);"
RIDGE = r"""J = \sum_i (\sum_{j=0}^n \theta_j x_j^{(i)} - y^{(i)})^2 + \sum_{j=1}^n \theta_j^2;
    D[J|\theta_j] = 2 \sum_i (\sum_{k=0}^n \theta_k x_k^{(i)} - y^{(i)}) x_j^{(i)} + 2 \theta_j"""


CASES = {
    # What changes in a step
    "a shared factor needs no formula": (
        r"u = \oint z; D[u|z] \cdot D[(wx + b)|w] = D[u|z] \cdot x",
        "correct",
    ),
    "but the rest must hold": (
        r"u = \oint z; D[u|z] \cdot D[(wx + b)|w] = D[u|z] \cdot b",
        "unchecked",
    ),
    "a step names a part": (
        r"S = \sum_i (y_i - wx_i)^2 = \sum_i r_i^2; D[r_i|w] = -x_i",
        "correct correct",
    ),
    "unless more changes": (r"S = \sum_i (y_i - wx_i)^2 + b = \sum_i r_i^2 + 2b", "unchecked"),
    "an equation names nothing": (r"X^T X w = X^T z", "unchecked"),
    "the explicit form of a loss": (
        r"\ell = \sum_i \log p(y_i \mid x_i) = \sum_i (y_i w x_i - e^{w x_i});"
        r"D[\ell|w] = -\sum_i (y_i - e^{w x_i}) x_i",
        "unchecked wrong",
    ),
    "a name for a part of the loss": (
        r"L = (\tanh(wx + b) - t)^2; z = wx + b; D[L|z] = 2(\tanh z - t)(1 - \tanh^2 z)",
        "correct",
    ),
    # Equations that are rearranged
    "a multiple of the equation before": (
        r"D[F|w] = 2(pw - q) = 0; 2pw = 2q; \hat w = q/p",
        "unchecked correct correct",
    ),
    "with a slip": (r"D[F|w] = 2(pw - q) = 0; \hat w = -q/p", "unchecked unchecked"),
    "an identity implies nothing": (r"w(a + b) = wa + wb; w = a/b", "correct"),
    "a model that is described again": (
        r"h = \sigma(wx); h = P(y = 1 | x) = 1 - P(y = 0 | x); D[h|w] = h (1 - h) x",
        "correct",
    ),
    "a bare loss is the call as written": (
        r"h(x) = wx; L(h(x), y) = (h(x) - y)^2; D[L|w] = 2 (h(x) - y) x",
        "correct",
    ),
    "a case of a loss does not replace it": (
        r"L = -y \log a - (1 - y) \log(1 - a); % If $y = 1$, then; L = -\log a;"
        r"% In general; D[L|a] = -y / a + (1 - y) / (1 - a)",
        "correct correct",
    ),
    "an example after the call": (
        r"h(x) = wx; J = \sum_i (h(x)^i - y^{(i)})^2; D[J|w] = 2 \sum_i (h(x)^i - y^{(i)}) x^{(i)}",
        "correct",
    ),
    "the chain rule as a function": (r"D[z|x] = \text{prod}(D[z|y], D[y|x])", "correct"),
    "sized brackets in braces": (r"2 \Big{[} a + b \Big{]} = 2a + 2b", "correct"),
    "subscripts as characters": (r"f = x₁² + x₂; D[f|x₁] = 2x₁", "correct"),
    "a penalty on every layer": (
        r"R = \sum_{l=1}^L \|W^{[l]}\|_F^2; D[R|W^{[l]}] = 2 W^{[l]}; D[R|W^{[2]}] = W^{[2]}",
        "correct wrong",
    ),
    "but the other layers count": (
        r"R = (\sum_l \|W^{[l]}\|_F^2)^2; D[R|W^{[l]}] = 4 \|W^{[l]}\|_F^2 W^{[l]}",
        "unchecked",
    ),
    "weights that take in the bias": (r"f = w^T x + b = x^T \hat w", "unchecked"),
    "a slope for all the examples": (
        r"J = \sum_{i=1}^m \log h(x^{(i)}); D[J|h] = \sum_{i=1}^m 1 / h(x^{(i)})",
        "unchecked",
    ),
    "priors named π": (r"p(C_1) = \pi; p(C_2) = 1 - \pi", ""),
    "two digits for a row and a column": (
        r"z = \sum_{k=1}^n w_{1k} x_k = w_{11} x_1 + w_{12} x_2 + \dots + w_{1n} x_n;"
        r"D[z|x_2] = w_{12}; D[z|x_3] = w_{31}",
        "correct correct wrong",
    ),
    "a cube root": (r"\sqrt[3]{8} \times 5 = 10; \sqrt[4] 9 = 3", "correct wrong"),
    "a slash with nothing below": (r"f = x / \cdot \, / y; D[f|x] = 1", "unchecked"),
    "an accent on a number": (r"2 \cdot \hat 5 = 10", "unchecked"),
    "the mean that dZ left out": (
        r"J = -\frac1m \sum_{i=1}^m \sum_k Y_k^{(i)} \log A_k^{(i)}; A = softmax(Z); Z = WX;"
        r"% The labels are one-hot.; dZ = A - Y; dW = \frac1m dZ X^T",
        "correct correct",
    ),
    "but not twice": (
        r"J = \frac1{2m} \sum_{i=1}^m (Z^{(i)} - y^{(i)})^2; Z = w^T X;"
        r"dZ = \frac1m (Z - y); dw = \frac1m X dZ^T",
        "correct wrong",
    ),
    "nor never": (
        r"J = \frac1{2m} \sum_{i=1}^m (Z^{(i)} - y^{(i)})^2; Z = w^T X; dZ = Z - y; dw = X dZ^T",
        "correct unchecked",
    ),
    "a matrix in the chain rule keeps its transpose": (
        r"X \in \mathbb{R}^{N \times D}; W \in \mathbb{R}^{D \times M}; Y = XW;"
        r"D[L|X] = D[L|Y] W^T; D[L|X] = D[L|Y] W",
        "correct wrong",
    ),
    "a product with dots after a term": (r"f = 1 + x_1 \cdots x_n; D[f|x_1] = 1", "unchecked"),
    "a loss named in": (r"E_{in} = \|Xw - y\|^2; \nabla E_{in} = 2 X^T (Xw - y)", "correct"),
    "a function named θ": (r"\theta(s) = 1 / (1 + e^{-s}); \theta(-s) = 1 - \theta(s)", "correct"),
    "a labelled solution": (r"J = \|Xw - y\|^2; w_{LIN} = 2 (X^T X)^{-1} X^T y", "wrong"),
    "a loss in the estimates": (
        r"S = \sum_i (y_i - \hat b - \hat w x_i)^2; \hat b = \bar y - \hat w \bar x",
        "correct",
    ),
    "a property of σ": (
        r"\sigma(x) = 1 / (1 + e^{-x}); \log \sigma(x) = -\log(1 + e^{-x})",
        "correct",
    ),
    "a loss has no root to find": (r"J(w) = (w - 3)^2 + 1; w := w - J(w) / J'(w)", "unchecked"),
    "a layer outside the sum": (
        r"R = \sum_{l=2}^L \|W^{[l]}\|^2; D[R|W^{[1]}] = 2 W^{[1]}",
        "unchecked",
    ),
    "the estimate of a variance": (
        r"L = \sum_{n=1}^N (y_n - \mu)^2 / \sigma^2 + N \log \sigma^2; D[L|\mu] = 0;"
        r"D[L|\sigma^2] = 0; \hat\sigma^2 = \frac1N \sum_{n=1}^N (y_n - \hat\mu)^2",
        "correct",
    ),
    "a step that is always zero": (
        r"E = (y - \hat y)^2; \hat y = y; b := b - \eta (y - \hat y)",
        "unchecked",
    ),
    "descent does not climb a likelihood's letter": (
        r"% Gradient descent repeats; w := w + \alpha \nabla_w \ell(w)",
        "unchecked",
    ),
    "a model's residual is not zero": (
        r"t = w_0 + w_1 x; L = \sum_n (t_n - w_0 - w_1 x_n)^2;"
        r"D[L|w_0] = \sum_n D[|w_0] (t_n - w_0 - w_1 x_n)^2 = \sum_n 2 (t_n - w_0 - w_1 x_n)",
        "correct wrong",
    ),
    "equal entries define nothing": (
        r"L = \sum_i y_i \log p_i; p_i = p_j; D[L|p_j] = y_j / p_k",
        "wrong",
    ),
    "a derivative reaches over a product": (
        r"\frac{\partial}{\partial w} (Xw - y)^T (Xw - y) = X^T (Xw - y)",
        "wrong",
    ),
    "ascent does not descend": (
        r"% Gradient ascent is; w := w - \alpha \nabla_w \ell",
        "unchecked",
    ),
    "an index on the right only": (
        r"\sum_c y_c = 1; (\sum_{c \ne j} y_c + y_j) p_j - y_j = p_k - y_j",
        "correct unchecked",
    ),
    "a look ahead is no step of its own": (
        r"v_t = \gamma v_{t-1} + \eta \nabla_\theta J(\theta); \theta = \theta - v_t;"
        r"v_t = \gamma v_{t-1} + \eta \nabla_\theta J(\theta - \gamma v_{t-1})",
        "correct correct unchecked",
    ),
    # Layouts
    "cases behind a lone brace": (
        r"c = \left\{ \begin{aligned} -\log h & \text{ if } y = 1 \\ "
        r"-\log(1 - h) & \text{ if } y = 0 \end{aligned} \right."
        r"; % Each label is 0 or 1.; D[c|h] = \frac{h - y}{h(1 - h)}",
        "correct",
    ),
    "a matrix of sums is no system": (
        r"J = \sum_{i=1}^m (w x_i + b)^2; \nabla J = \begin{bmatrix} 2 \sum_{i=1}^m (w x_i + b) x_i"
        r"\\ 2 \sum_{i=1}^m (w x_i + b) \end{bmatrix}",
        "correct",
    ),
    "a run that ends in the bias": (
        r"z = w_1 x_1 + w_2 x_2 \dots + b; D[z|w_j] = x_j; D[z|b] = 1",
        "correct correct",
    ),
    "rows in displaylines": (r"\displaylines{(a + b)^2 \\ = a^2 + 2ab + b^2}", "correct"),
    "a binomial coefficient": (r"\binom{5}{2} = 10; \binom{6}{2} = 12", "correct wrong"),
    # Primes
    "a primed variable": (r"D[L|z'] = D[L|a] D[a|z']", "correct"),
    "a prime after the brackets": (r"(\log \sigma(t))' = 1 - \sigma(t)", "correct"),
    "a prime before them": (r"z = wx; D[\sigma(z)|w] = \sigma'(z)", "wrong"),
    "a function is not held still": (
        r"F = u(x, y) + v(x, y); D[F|x] = D[F|u] D[u|x]",
        "unchecked",
    ),
    # Indices
    "a sum over another letter": (r"H = -\sum_k y_j \log p_j", "wrong"),
    "a constant term is no slip": (r"g_j = \sum_{i=1}^m w_j", ""),
    "an index that the left side lacks": (r"p_j = \frac{e^{z_i}}{\sum_k e^{z_k}}", "wrong"),
    "the true class is no slip": (r"L_i = -\log \frac{e^{s_k}}{\sum_j e^{s_j}}", ""),
    "nor a sum over the m examples": (r"J = \sum_m (y_i - h_i)^2", ""),
    "a product ends with its index": (
        r"\log \prod_{j=1}^n a_j c = \sum_{j=1}^n \log a_j + \log c",
        "correct",
    ),
    "nodes of a graph are no steps in time": (
        r"z_1 = wx; z_2 = z_1 + b; L = z_2^2; D[L|w] = 2 z_2 x",
        "correct",
    ),
    "a slope at the start": (r"x_{i+1} = x_i - \eta f'(x_0)", "unchecked"),
    # Right lines that must not be accused
    "x is data after a rule of calculus": (
        r"\frac{d}{dx} x^2 = 2x; L = \sum_{n=1}^N (t_n - w_0 - w_1 x_n)^2; D[L|w_0] = 0;"
        r"w_0 = \bar t - w_1 \bar x",
        "correct correct",
    ),
    "a prime after a call": (r"A = X'X; g(z) = z^3; g(z)' = 3z^2", "correct"),
    "a slope at zero": (
        r"J = \frac12 \sum_{i=1}^m (w x_i - y_i)^2; J'(0) = -\sum_{i=1}^m x_i y_i",
        "correct",
    ),
    "and its value": (
        r"x = (1, 2); y = (2, 3); J = \frac12 \sum_i (w x_i - y_i)^2; J'(0) = -8; J'(0) = -7",
        "correct wrong",
    ),
    "a point after a fraction": (r"J(w) = (w - 2)^2; \frac{dJ}{dw}(0) = -4", "correct"),
    "probabilities of outcomes": (r"p(2) = p(3)", "unchecked"),
    "a hypothesis": (r"\beta_2 = \beta_3 = \dots = \beta_p", "unchecked"),
    "the perceptron's rule": (
        r"J = (\text{sgn}(wx) - t)^2; w := w - \eta (\text{sgn}(wx) - t) x",
        "unchecked",
    ),
    "an entry off the diagonal": (
        r"p_i = \frac{e^{z_i}}{\sum_k e^{z_k}}; D[p_i|z_j] = -p_i p_j",
        "unchecked",
    ),
    "an equation's number": (r"(a + b)^2 = a^2 + 2ab + b^2\ (6.7)", "correct"),
    "a value from sections ago": (
        r"x = 2; %# A; q; %# B; q; %# C; w = 3; z = wx = 15",
        "unchecked",
    ),
    "weights of the examples": (
        WEIGHTED + r"\hat\beta = (\sum_i w_i x_i x_i^T)^{-1} \sum_i w_i y_i x_i",
        "correct",
    ),
    "a rule for any functions": (
        r"\frac{d}{dx} \frac{f(x)}{g(x)} = \frac{f'(x) g(x) - f(x) g'(x)}{g(x)^2}",
        "correct",
    ),
    "the normal density": (
        r"\mathcal{N}(y \mid \mu, \sigma^2) \sqrt{2\pi\sigma^2} = e^{-(y - \mu)^2 / (2\sigma^2)}",
        "correct",
    ),
    "a logarithm of a whole term": (
        r"\log \prod_i \frac1c \exp(a_i) = \sum_i \log \frac1c \exp(a_i) = \sum_i (a_i - \log c)",
        "correct correct",
    ),
    "a call with no brackets": (
        r"h(x) = w^2 x; J = \sum_i (h x_i - y_i)^2 = \sum_i (w^2 x_i - y_i)^2",
        "correct",
    ),
    "an entry of an example": (
        r"x^{(i)} \in \mathbb{R}^d; x^T A x = \sum_j \sum_k a_{jk} x_j x_k",
        "correct",
    ),
    "a number before its equation": (
        r"\begin{align} (1) && a + a &= 2a \\ (3) && ab &= ba \end{align}",
        "correct correct",
    ),
    "a run that counts down": (
        r"a_n x^n + \dots + a_1 x + a_0 = \sum_{j=0}^n a_j x^j",
        "correct",
    ),
    "a chain rule for one example": (
        r"h = wx; J = \sum_i (h_i - y_i)^2; D[J|w] = D[J|h] D[h|w] = 2 \sum_i (h_i - y_i) x_i",
        "correct correct",
    ),
    "equations joined by signs": (
        r"J = (w - c)^2; D[J|w] = 2(w - c) = 0 = 2w = 2c",
        "correct unchecked unchecked",
    ),
    "a change of condition": (
        r"p(y \mid x) = e^{wx}; p(y) = \sum_x p(y \mid x) = p(y \mid x, w)",
        "unchecked",
    ),
    # Notation
    "a bracket too few": (r"\log((1 + a)^2 = 2 \log(1 + a)", "correct"),
    "which accuses nothing": (r"\log((1 + a)^2 = -2 \log(1 + a)", "unchecked"),
    "a sum over a condition": (r"\sum_{y_i = 1} x_i = \sum_i [y_i = 1] x_i", "correct"),
    "bounds set under and over": (
        r"\underset{i=1}{\overset{n}{\sum}} (x_i + c) = nc + \sum_{i=1}^n x_i",
        "correct",
    ),
    "L as the loss and the last layer": (
        r"L = \frac12 \|a^L - y\|^2; D[L|a^L] = a^L - y",
        "correct",
    ),
    "a stack of weights used whole": (
        r"v = (b, w_1, \dots, w_n); L = (v^T x - y)^2; D[L|v] = 2(v^T x - y) x",
        "correct",
    ),
    "a point after a derivative": (
        LINE + r"; w := w - \alpha D[J|w](w, b)",
        "correct",
    ),
    "a vector with one entry": (
        r"X \in \mathbb{R}^{m \times 1}; u^T X^T X u = \mathbf{1}^T (X u)^2",
        "correct",
    ),
    "steps left out": (r"(a + b)^2 = \dots = a^2 + 2ab + b^2", "correct"),
    "a count of rows": (r"%The shape of; z = (n \times d)(d \times 1) = n \times 1", ""),
    "a box with a border": (r"\bbox[5px,border:2px solid blue]{a + a = 2a}", "correct"),
    "a face inside a face": (r"\mathbf{z} = 2w; D[\mathcal{\mathbf{z}}|w] = 2", "correct"),
    "a remark in brackets": (r"x_0 (a + b) = a x_0 + b x_0 \quad (x_0 = 1)", "correct"),
    "letters that spell a word": (r"aT + aT = 2aT", "correct"),
    "a transposed matrix": (r"S = w'Z'Zw; D[S|w] = 2Z'Zw", "correct"),
    "a run within a run": (
        r"\sum_{i=1}^m \sum_{j=1}^n x_j^{(i)}"
        r"= (x_1^{(1)} + \dots + x_n^{(1)}) + \dots + (x_1^{(m)} + \dots + x_n^{(m)})",
        "correct",
    ),
    # Regression as other fields write it
    "an observed quantity with noise": (
        r"q_t = a - b p_t + u_t; S = \sum_t (q_t - a + b p_t)^2;"
        r"D[S|a] = -2 \sum_t (q_t - a + b p_t); D[S|b] = -2 \sum_t p_t (q_t - a + b p_t)",
        "correct wrong",
    ),
    "a subscript for a derivative": (r"S(a, b) = a b^2; S_b = D[S|b] = 2ab", "correct correct"),
    "a solution put in": (
        LINE + r"; D[J|b] = 0; b = \frac1m \sum_{k=1}^m (y_k - w x_k);"
        r"D[J|w] = \frac1m \sum_{i=1}^m (w x_i + b - y_i) x_i"
        r"= \frac1m \sum_{i=1}^m (w x_i + \frac1m \sum_{k=1}^m (y_k - w x_k) - y_i) x_i",
        "correct correct correct",
    ),
    "subscripts that count steps": (
        r"J = (w - 3)^2; w_{n+1} = w_n - 0.25 \cdot 2(w_n - 3); w_0 = 1; D[J|w] = -4;"
        r"w_1 = 1 + 0.25 \cdot 4 = 2; D[J|w] = -2; w_2 = 2 + 0.25 \cdot 4 = 3",
        "correct correct correct correct correct wrong correct",
    ),
    "after a rule with none": (
        r"J = (w - 3)^2; w := w - 0.25 \cdot 2(w - 3); w = 1; w_1 = 1 + 0.25 \cdot 4 = 2;"
        r"D[J|w] = -2; w_2 = 2 + 0.25 \cdot 4 = 3",
        "correct correct correct correct wrong correct",
    ),
    "any letter for the step": (r"J = w^2; w_{s+1} = w_s + 2 \eta w_s", "wrong"),
    "or only a new value": (r"J = (w - 3)^2; w = 1; w_1 = 2; D[J|w] = -2", "unchecked"),
    "with no rule to say so": (
        r"J = (w - 3)^2; w_0 = 1; D[J|w] = -4; w_1 = 2; D[J|w] = -2",
        "correct unchecked",
    ),
    "a mean that is a total": (
        r"\bar x = \sum_{i=1}^n x_i; \sum_{i=1}^n (x_i - \bar x) = 0",
        "wrong correct",
    ),
    "a function that becomes a constant": (r"h(y) = 1/\sqrt{2\pi}; %# Next; h(y) = 1", ""),
    "an arrow for any parameter": (r"J = (u - 3)^2; u \to u + \eta D[J|u]", "wrong"),
    "a matrix in plain TeX": (r"2 \pmatrix{a \cr b} = \pmatrix{2a \cr 2b}", "correct"),
    "a rough fraction": (r"10^{-1/2} \approx 1/3", "unchecked"),
    "a rough number in a sentence": (
        r"2 \cdot 5 = 10; %So the rate of deaths falls by $\approx 0.5$ units",
        "correct unchecked",
    ),
    "which may be a wrong result": (
        r"w = 1 - 0.1 \cdot 3; %which after the usual rounding comes to $\approx 0.9$",
        "unchecked",
    ),
    "weights with a factor": (
        r"J = \frac12 \sum_i w_i (x_i^T \theta - y_i)^2; W = \frac12 \text{diag}(w_1, \dots, w_m);"
        r"J = (X\theta - y)^T W (X\theta - y)",
        "correct",
    ),
    "numbers on a page that is not understood": (
        r"\oint a = \oint b; x = (0, 1); \sum_i x_i = 9",
        "unchecked unchecked",
    ),
    "once its values are borne out": (
        r"\oint a = \oint b; x = (2, 1); \sum_i x_i^2 = 5; \sum_i x_i = 9",
        "unchecked correct wrong",
    ),
    "or those of a capital": (r"\oint a = \oint b; X = 1; \sum_i x_i = 9", "unchecked unchecked"),
    "an arrow that goes on with an update": (
        r"J = w^2; w \leftarrow w - \eta D[J|w] \leftarrow w + 2 \eta w",
        "correct wrong",
    ),
    "an arrow in a diagram": (r"a y^2 \leftarrow -a y^2", "unchecked"),
    "a velocity for the intercept": (
        LINE + r"; v_t = \beta v_{t-1} + (1 - \beta) D[J|w]; b := b - \alpha v_{b,t}",
        "correct unchecked",
    ),
    "a rule that reuses a letter": (r"A = X^T X; %# Rules; D[X^T A X|X] = 2AX", "unchecked"),
    # Slips that must not pass
    "Newton's step added": (r"J = e^w - 2w; w := w + H^{-1} \nabla J(w)", "wrong"),
    "small numbers": (r"e^{-x^2 - 50} = 2 e^{-x^2 - 50}", "unchecked"),
    "small products": (
        r"\prod_{i=1}^n \frac1s e^{-20 x_i^2} = \frac1s e^{-20 \sum_{i=1}^n x_i^2 - 30}",
        "unchecked",
    ),
    "a loss miscopied later": (f"{LINE}; %# Gradient; {LINE.replace('+', '-')}", "unchecked"),
    "or off by a constant": (
        f"{LINE}; %We differentiate the loss; {LINE.replace('2m', 'm')}",
        "unchecked",
    ),
    "an intercept skipped unsaid": (RIDGE, "unchecked"),
    "and said": (RIDGE + r"\quad j \ge 1", "correct"),
    "a factor inside a function": (r"\tanh z = 2 \sigma(2z) - 1 = 2\sigma(z) - 1", "correct wrong"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_verdicts(name):
    note, expected = CASES[name]
    assert verdicts(note) == expected


def test_weights_are_not_lost_to_square_data():
    assert verdicts(WEIGHTED + r"\hat\beta = (X^TX)^{-1} X^T y") in ("unchecked", "wrong")


def test_a_search_that_is_cut_short_accuses_nothing(monkeypatch):
    note = LINE + r"; D[J|b] = \sum_{i=1}^m (w x_i + b - y_i)"
    assert verdicts(note) == "wrong"
    monkeypatch.setattr(limits, "MAX_WORK", 1)
    assert verdicts(note) == "unchecked"


def test_a_note_that_wastes_work_gets_less(monkeypatch):
    note = LINE + r"; D[J|b] = \sum_{i=1}^m (w x_i + b - y_i)"
    monkeypatch.setattr(limits, "MAX_WASTE", 1)
    monkeypatch.setattr(limits, "_MOST_HALVINGS", 20)
    assert verdicts(note) == "wrong"
    assert verdicts(r"(a + b)^2 = a^2 + c;" + note) == "unchecked unchecked"


def test_an_obscure_note_is_accused_only_of_plain_slips():
    unread = r"\oint a = \oint b;" * 4
    lacks_x = LINE + r"; D[J|w] = \frac1m \sum_{i=1}^m (w x_i + b - y_i)"
    lacks_m = LINE + r"; D[J|b] = \sum_{i=1}^m (w x_i + b - y_i)"
    assert verdicts(lacks_x) == "wrong"
    assert verdicts(unread + lacks_x).split()[-1] == "unchecked"
    assert verdicts(unread + lacks_m).split()[-1] == "wrong"


def test_a_rate_absorbs_only_a_factor_that_all_parameters_share():
    model = symgd.Model("y = w*x + b")

    def one_is_off(x, y, w, b):
        return 2 * ((w * x + b - y) * x).mean(), (w * x + b - y).mean()

    def both_are_off(x, y, w, b):
        return ((w * x + b - y) * x).mean(), (w * x + b - y).mean()

    assert "absorb" in str(model.check(both_are_off))
    for claim in (one_is_off, {"w": "2*mean((h - y)*x)", "b": "2*sum(h - y)"}):
        report = model.check(claim)
        assert report.verdict == "wrong"
        assert "absorb" not in str(report)


def test_mathjax_fences_are_read():
    assert symgd.check_text("```mathjax!\n$$\n(a + b)^2 = a^2 + 2ab + b^2\n$$\n```").ok


@pytest.mark.parametrize("last", ["| Total | 10 | 20 |", "| | 10 | 20 |", "| Mean | 2.5 | 5 |"])
def test_a_row_of_totals_is_no_example(last):
    rows = "".join(f"| {i} | {i} | {2 * i} |\n" for i in range(1, 5))
    table = f"| i | x | y |\n|---|---|---|\n{rows}{last}\n\n"
    assert symgd.check_text(table + r"$$\sum_i x_i y_i = 60$$").ok  # 2 + 8 + 18 + 32


def test_an_example_may_equal_the_sum_of_the_others():
    rows = "".join(f"| {x} | {2 * x} |\n" for x in range(4))
    assert symgd.check_text(f"| x | y |\n|---|---|\n{rows}\n$$\\sum_i x_i = 6$$").ok

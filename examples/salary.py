"""Columns of very different sizes need no scaling, and names can be in any script."""

import numpy as np

import symgd

random = np.random.default_rng(0)
hair, age = random.normal(100_000, 8000, 50), random.normal(30, 5, 50)
salary = -0.05 * hair + 900 * age + random.normal(0, 500, 50)

english = symgd.Model("salary = w1*hair + w2*age")
print(english.fit({"hair": hair, "age": age, "salary": salary}).summary(), end="\n\n")
chinese = symgd.Model("薪资 = w1*发量 + w2*年龄")
print(chinese.fit({"发量": hair, "年龄": age, "薪资": salary}).summary())

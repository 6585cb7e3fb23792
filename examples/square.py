"""The smallest use of the Python package."""

import jitney

with jitney.Session() as session:
    module = session.add("define i32 @square(i32 %x) { %y = mul i32 %x, %x  ret i32 %y }")
    print(module["square"](7))

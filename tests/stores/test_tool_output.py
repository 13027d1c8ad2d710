"""What test runners and build tools print is stored unchanged, and a credential beside it is still taken out."""

import json

import pytest

from expel.redaction.redactor import MARK, redactor

OUTPUTS = r"""
PASS src/cart.test.ts
 PASS  src/auth/oauth2.test.tsx (5.21 s)
PASS  packages/api-v2/__tests__/user.spec.js
PASS web src/cart.test.ts
 PASS   unit-2  src/cart.test.ts
 PASS  Tests\Feature\Auth\LoginTest
 PASS  Waiting for file changes...
  ✓ rejects a wrong password (112 ms)
  ✓ hashes the password (1012ms)
  ✓ rotates the api key 1503ms
  ✓  3 [chromium] > login.spec.ts:14:5 > asks for a password (1.2s)
 ✓ src/password.test.ts  (12 tests) 45ms
 password.ts   |   91.67 |    83.33 |     100 |   91.67 | 14-18
 src/password    100.00%
--- PASS: TestLogin (0.00s)
--- PASS: TestS3V2Upload/us-east-1 (0.31s)
    --- PASS: TestParse/empty_input#01 (0.00s)
--- PASS: TestResetPassword (0.01s)
--- FAIL: TestAPIKey (10.25s)
--- PASS: ExampleSum_2 (0.00s)
=== RUN   TestUser\n--- PASS: TestUser2FA (0.00s)
PASS\nok  	github.com/acme/shop/cart	0.012s
ok  	github.com/acme/shop/secret	0.012s
ok  	github.com/acme/shop/password	(cached)
?   	github.com/acme/shop/secret	[no test files]
PASS: cart_test.go:41: CartSuite.TestTotal	0.001s
BenchmarkPassword-8   	 1000000	      1043 ns/op
--- FAIL: TestToken (0.00s)\n--- FAIL: TestRun_Plan_JSONDoesNotPush (0.02s)
Original token count: 2153\nOutput:\n--- FAIL: TestRun_Plan_JSONDoesNotPush (0.00s)
{"Action":"pass","Package":"example.com/shop/v2","Test":"TestTotal","Elapsed":0.01}
["pass", "src/cart.test.ts"]
{"pass": 12345, "fail": 0}
test auth::tests::rejects_short_password ... ok
        PASS [   0.004s] shop::cart totals::adds_2_items
   Compiling secrecy v0.8.0
   Compiling rpassword v7.3.1
  Downloaded password-hash v0.5.0
tests/test_auth.py::test_reset_password PASSED                           [ 50%]
tests/test_auth.py::test_password[hunter-case1] PASSED
tests/test_password.py::TestPassword::test_too_short FAILED
tests/test_auth.py::TestApiKey::test_v2 PASSED
FAILED tests/test_auth.py::test_password - AssertionError: assert 401 == 200
test_password (tests.test_auth.Login2Test.test_password) ... ok
0.52s call     tests/test_auth.py::test_secret
[INFO] Tests run: 12, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 0.41 s - in com.acme.PasswordTest
[ERROR] testPassword  Time elapsed: 0.012 s  <<< FAILURE!
[ERROR]   LoginTest.rejectsWrongPassword:42 expected:<401> but was:<200>
[ERROR]   LoginTest.testPassword:1042->helper:17 NullPointer
[INFO] shop-secret ........................ SUCCESS [  1.204 s]
> Task :secret:compileJava UP-TO-DATE
> Task :password:test
LoginTest > rejectsWrongPassword() PASSED
  Passed Shop.Tests.ResetPassword [112 ms]
3/9 Test #3: check_password ...................   Passed    0.02 sec
PASS: t1234-basic.sh
PASS: tests/check-utf8
# PASS:  12
make[2]: Entering directory '/home/ci/build/secret'
make: *** [Makefile:12: secret] Error 2
PWD=/home/ci/Build2/shop
OLDPWD=/home/ci/work-1
npm warn deprecated generate-password@1.7.1
├── generate-password 1.7.1
password-validator   5.3.0-beta.1
google-cloud-secret==2.16.0
#8 [3/5] RUN --mount=type=secret,id=npmrc npm ci
#9 [internal] load secret 0.1s
db-password   Opaque   1      5d2h
 src/auth/password | 12 ++++--
a1b2c3d Reset the password (#1234)
 * [new branch]      fix/password   origin/fix/password-2
ok 3 - rejects an empty password # time=12.4ms
# pass  1204
i pass 12
Pass: 118/120
pass: 98.3%
Pass 1/3: checking inodes
[PASS] testTransfer() (gas: 31204)
[PASS] 1.2.3 Ensure auditing is on
PASS tests/e2e/login-2fa.robot
PASS=12 FAIL=0
Done. PASS=128 WARN=0 ERROR=0 SKIP=0 TOTAL=128
1 of 9 PASS not_null_orders_id ........ [PASS in 0.05s]
Login With Password                                                   | PASS |
PASS - 12/12 checks
Result: PASS (1.52s)
PASS: user can log in with 2FA
//src/auth:password_test     PASSED in 0.4s
return &BasicAuth{Username: username, Password: password}
return &BasicAuth{Username: username, Password: raw.Token}
""".strip("\n").splitlines()

LOGINS = [
    "USER deploy\n331 Go on\nPASS {}\n230 Logged in",
    "PASS {}",
    "PASS: {}",
    "user: deploy\npass: {}",
    "PASS={}",
    "DB_PASS: {}",
    "--- PASS: TestLogin (0.00s)\n    login_test.go:12: password={}",
    "PASS src/db.test.ts\n  console.log postgres://shop:{}@db/shop",
    "#8 RUN mysql -u root -p{} shop",
    "mvn deploy -Dpassword={}",
]


@pytest.mark.parametrize("output", OUTPUTS)
def test_the_output_of_a_tool_is_unchanged(output):
    lines = output.replace("\\n", "\n")
    for text in (lines, json.dumps({"output": lines}), f"\x1b[32m{lines}\x1b[0m", f"USER app\n{lines}\nDone."):
        assert redactor()(text) == text


@pytest.mark.parametrize("place", LOGINS)
@pytest.mark.parametrize("password", ["dune8Ferry", "hunter22", "Tr0ub4dor!x", "k3J9x/Qm2+Zp7w", "Test1234!"])
def test_a_password_in_such_a_place_is_still_taken_out(place, password):
    assert redactor()(place.format(password)) == place.format(MARK)


def test_a_count_of_passed_tests_in_structured_data_is_unchanged():
    counts = {"pass": 1204, "fail": 0, "by_file": [{"pass": "src/cart.test.ts"}]}
    assert redactor()(counts) == counts
    assert redactor()({"user": "deploy", "pass": "hunter22"})["pass"] == MARK

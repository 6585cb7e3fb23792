-- The tables of c_tests/orc/postgresql.py and compare_postgresql.py. Columns of each width, some with nulls, vary the
-- code that PostgreSQL generates to unpack a row.
CREATE TABLE customers(id int PRIMARY KEY, name text NOT NULL, region smallint, joined date);
INSERT INTO customers
SELECT n, 'customer ' || n, nullif(n % 7, 0), date '2000-01-01' + n FROM generate_series(1, 500) n;

CREATE TABLE orders(id bigint NOT NULL, customer int NOT NULL, note text, quantity int, price numeric, weight float8);
INSERT INTO orders
SELECT n, n * 37 % 520, nullif(repeat('x', n % 5), ''), n % 11, n % 1000 * 0.01, n % 64 / 8.0
FROM generate_series(1, 20000) n;

VACUUM ANALYZE customers, orders;

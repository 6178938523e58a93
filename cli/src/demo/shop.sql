CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE orders (id INTEGER PRIMARY KEY, store INTEGER, customer_id INTEGER, cents INTEGER);
CREATE TABLE refunds (id INTEGER PRIMARY KEY, store INTEGER, cents INTEGER);
CREATE TABLE reviews (id INTEGER PRIMARY KEY, store INTEGER, stars INTEGER);

CREATE TEMP TABLE numbers AS
WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 15000) SELECT n FROM up;

INSERT INTO customers SELECT n, 'Customer ' || n FROM numbers WHERE n <= 1000;
INSERT INTO products SELECT n, 'Product ' || hex(n * 7919) FROM numbers WHERE n <= 100;
INSERT INTO orders SELECT n, n % 10, 1 + n * 37 % 1000, 500 + n * 13 % 9000 FROM numbers;
INSERT INTO refunds SELECT n, n % 10, n * 7 % 2000 FROM numbers;
INSERT INTO reviews SELECT n, n % 10, 1 + n % 5 FROM numbers;

-- The benchmark's usual table: twelve columns of mixed types, some of them NULL in some rows.
CREATE TABLE orders (
    id          bigint PRIMARY KEY,
    customer_id integer NOT NULL,
    token       uuid NOT NULL,
    status      text NOT NULL,
    quantity    integer,
    amount      numeric(12, 2) NOT NULL,
    weight      double precision,
    paid        boolean NOT NULL,
    ship_on     date,
    note        text,
    created_at  timestamptz NOT NULL,
    updated_at  timestamptz
);

-- A row depends on its id alone, so every run gets the same data.
CREATE FUNCTION order_row(n bigint) RETURNS SETOF orders LANGUAGE sql STABLE AS $$
    SELECT n,
           (n % 99991 * 613 % 99991)::integer,
           md5('token' || n)::uuid,
           CASE n % 4 WHEN 0 THEN 'open' WHEN 1 THEN 'packed' WHEN 2 THEN 'delivered' ELSE 'lost' END,
           CASE WHEN n % 5 <> 2 THEN (1 + n % 37)::integer END,
           n % 999983 * 53 % 999983 * 0.01,
           (n % 1009)::double precision / 11,
           n % 3 = 1,
           CASE WHEN n % 4 <> 3 THEN make_date(2025, 3, 1) + (n % 400)::integer END,
           CASE WHEN n % 3 <> 2 THEN 'gate code: ' || md5('note' || n) END,
           to_timestamp(1740000000 + (n % 100000000)::double precision * 0.731003),
           to_timestamp(1750000000 + (n % 100000000)::double precision * 0.917011)
$$;

-- Inserts the ids from low to high, committing after each batch.
CREATE PROCEDURE insert_orders(low bigint, high bigint, batch integer) LANGUAGE plpgsql AS $$
BEGIN
    FOR start IN low .. high BY batch LOOP
        INSERT INTO orders SELECT o.* FROM generate_series(start, least(start + batch - 1, high)) n, order_row(n) o;
        COMMIT;
    END LOOP;
END
$$;

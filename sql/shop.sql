-- A small shop to try cdcproto on. docker-compose.yml loads it.
CREATE TABLE customer (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    email text NOT NULL UNIQUE,
    joined date NOT NULL DEFAULT current_date
);

CREATE TABLE invoice (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer_id bigint NOT NULL REFERENCES customer,
    total numeric(12, 2) NOT NULL,
    paid_at timestamptz
);

INSERT INTO customer (email) VALUES ('first@example.com'), ('second@example.com');
INSERT INTO invoice (customer_id, total, paid_at) VALUES (1, 19.90, now()), (1, 240, NULL), (2, 7.25, NULL);

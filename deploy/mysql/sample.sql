-- The sample database of docker-compose.yml's mysql and mariadb profiles, and a user with the least grants.
-- It runs once, when the server's volume is new.

CREATE DATABASE shop CHARACTER SET utf8mb4;
USE shop;

CREATE TABLE customers (
    id    int unsigned NOT NULL PRIMARY KEY,
    name  varchar(100) NOT NULL,
    tier  enum('basic', 'gold') NOT NULL
);

CREATE TABLE orders (
    id          bigint unsigned NOT NULL PRIMARY KEY,
    customer_id int unsigned    NOT NULL,
    total       decimal(12, 2)  NOT NULL,
    paid        tinyint         NOT NULL,
    placed_at   datetime(3)     NOT NULL,
    FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE
);

INSERT INTO customers VALUES (1, 'Corner Bakery', 'basic'), (2, 'Harbour Books', 'basic'), (3, 'Hillside Garage', 'gold');
INSERT INTO orders VALUES
    (1, 1, 42.90, 1, '2025-02-01 09:30:00'),
    (2, 1, 18.25, 0, '2025-02-03 14:05:12.250'),
    (3, 3, 760.00, 1, '2025-02-04 08:00:00');

CREATE USER reader IDENTIFIED BY 'sample-only';
GRANT SELECT ON shop.* TO reader;
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader;

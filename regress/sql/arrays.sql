\pset format unaligned
\pset tuples_only on
CREATE TABLE rota (days date[], grid int[]);
INSERT INTO rota VALUES (NULL, NULL), ('{}', '{}'), ('{2030-01-02,NULL}', '{{1,2},{0,NULL}}'),
    ('{NULL}', '[0:1]={8,-9}'), ('{2030-01-02,infinity}', '[1:1][-3:-2]={{NULL,NULL}}');
SELECT changes();
CREATE DOMAIN price AS numeric(6, 2);
CREATE DOMAIN pair AS int[];
CREATE TABLE nested (words text[], prices price[], one pair, many pair[], vector int2vector);
INSERT INTO nested VALUES ('{"",NULL,"NULL"}', '{1.5}', '{1,2}', '{"{1,2}","{3}"}', '1 2');
SELECT changes();

-- Records the destination's history inside the transactions that make it, so that no commit goes unseen.
CREATE SCHEMA audit;
CREATE SEQUENCE audit.serial;

-- others holds the columns that the destination should not have, for the search for withheld values.
CREATE TABLE audit.writes (serial bigint DEFAULT nextval('audit.serial'), source_table text, id bigint, balance bigint, stamp bigint, others jsonb);
CREATE TABLE audit.commits (serial bigserial, transaction_id bigint DEFAULT txid_current() UNIQUE,
    lsn text, consistent boolean, digests jsonb, excused jsonb, restored boolean);
-- A restore or a rebuild undoes the writes after back_to: of one table, or without a name of all.
CREATE TABLE audit.rewinds (serial bigint DEFAULT nextval('audit.serial'), source_table text, back_to bigint);
-- What the campaign has done to a table: 'damaged', 'paused' or 'rebuilt'. position is the sum of its offsets then.
CREATE TABLE audit.disturbed (source_table text, how text, position numeric, since timestamptz DEFAULT clock_timestamp());

CREATE FUNCTION audit.hash(text) RETURNS bigint LANGUAGE sql STABLE
    RETURN ('x' || left(md5($1), 12))::bit(48)::bigint;

-- A delete is recorded with no balance and no stamp. The row is read as JSON, since it may have lost a column.
CREATE FUNCTION audit.record_write() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    written jsonb := to_jsonb(NEW);
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('audit.emptying', true) = TG_TABLE_NAME THEN
        RETURN NULL;
    END IF;
    INSERT INTO audit.writes (source_table, id, balance, stamp, others)
    VALUES (TG_TABLE_NAME, coalesce(NEW.id, OLD.id), (written->>'balance')::bigint, (written->>'stamp')::bigint,
        written - '{id,balance,stamp,note}'::text[]);
    RETURN NULL;
END $$;

-- A rebuild deletes a table's offsets, and then its rows. Only one that a remedy has named may start the table over.
CREATE FUNCTION audit.record_rebuild() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM audit.disturbed WHERE source_table = OLD.source_table AND how = 'rebuilt') THEN
        PERFORM set_config('audit.emptying', OLD.source_table, true);
        INSERT INTO audit.rewinds (source_table, back_to) VALUES (OLD.source_table, 0);
    END IF;
    RETURN NULL;
END $$;

-- The rows that stand for the source's, as they are written after FROM.
CREATE FUNCTION audit.live(name text) RETURNS text LANGUAGE sql RETURN CASE name
    WHEN 'loans' THEN 'dbo.loans WHERE _valid_to IS NULL'
    WHEN 'cards' THEN '(SELECT DISTINCT ON (id) * FROM dbo.cards ORDER BY id DESC, _seq DESC) AS latest WHERE _op <> ''d'''
    ELSE format('dbo.%I', name) END;

-- A table that is missing, or lacks a column, has a digest that no source table has.
CREATE FUNCTION audit.digest(name text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    note text;
    digest jsonb;
BEGIN
    note := CASE WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = format('dbo.%I', name)::regclass AND attname = 'note')
        THEN 'note' ELSE 'NULL' END;
    EXECUTE format($query$
        SELECT jsonb_build_object('Count', count(*), 'Rows', sum(audit.hash(concat_ws(':', id, balance, stamp))),
            'Notes', sum(audit.hash(id::text || ':' || %s::text)))
        FROM %s $query$, note, audit.live(name)) INTO digest;
    RETURN digest;
EXCEPTION WHEN undefined_table OR undefined_column THEN
    RETURN '{"Count": -1}';
END $$;

-- A consistent commit vouches for every table but the polled ones; any other, for the streaming ones. There are two excuses:
-- a table that the campaign paused is marked as stopped; or one that it damaged has not been written since, and
-- either the commit is not consistent or the consumer's audit, due every ten seconds, may be still to come.
CREATE FUNCTION audit.record_tables(restored boolean) RETURNS void LANGUAGE plpgsql SET search_path = public AS $$
DECLARE
    mark record;
    vouched record;
    digests jsonb := '{}';
    excused jsonb := '[]';
BEGIN
    DELETE FROM audit.commits WHERE transaction_id = txid_current();
    SELECT lsn, consistent, shared INTO mark FROM lsnflow_checkpoint;
    IF mark.shared AND NOT mark.consistent THEN
        RETURN;
    END IF;
    FOR vouched IN
        SELECT source_table AS name, sum(next_offset) AS position, bool_and(phase = 'stopped') AS stopped
        FROM lsnflow_offsets GROUP BY 1 HAVING mark.consistent AND NOT starts_with(source_table, 'by_') OR bool_and(phase = 'streaming')
    LOOP
        IF EXISTS (
            SELECT FROM audit.disturbed d WHERE d.source_table = vouched.name AND CASE d.how
                WHEN 'paused' THEN vouched.stopped
                WHEN 'damaged' THEN d.position = vouched.position AND (NOT mark.consistent OR clock_timestamp() < d.since + '15 s')
            END
        ) THEN
            excused := excused || to_jsonb(vouched.name);
        ELSE
            digests := digests || jsonb_build_object(vouched.name, audit.digest(vouched.name));
        END IF;
    END LOOP;
    INSERT INTO audit.commits (lsn, consistent, digests, excused, restored) VALUES (mark.lsn, mark.consistent, digests, excused, restored);
END $$;

-- A trigger's condition is evaluated as the row changes, even where the trigger is deferred.
CREATE FUNCTION audit.note_change() RETURNS boolean LANGUAGE sql
    RETURN set_config('audit.recorded', 'no', true) IS NOT NULL;

-- Runs as a transaction commits. One that fires its deferred triggers early is recorded again after each later change,
-- and only its last record stays.
CREATE FUNCTION audit.record_commit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('audit.recorded', true) IS DISTINCT FROM 'yes' THEN
        PERFORM set_config('audit.recorded', 'yes', true);
        PERFORM audit.record_tables(false);
    END IF;
    RETURN NULL;
END $$;

-- lsnflow creates the tables, so their triggers are attached as it does.
CREATE FUNCTION audit.attach() RETURNS event_trigger LANGUAGE plpgsql AS $$
DECLARE
    created record;
BEGIN
    FOR created IN
        SELECT * FROM pg_event_trigger_ddl_commands()
        WHERE command_tag = 'CREATE TABLE' AND object_type = 'table'
            AND (schema_name = 'dbo' OR object_identity IN ('public.lsnflow_checkpoint', 'public.lsnflow_offsets'))
    LOOP
        EXECUTE format('CREATE CONSTRAINT TRIGGER audit_commit AFTER INSERT OR UPDATE OR DELETE ON %s INITIALLY DEFERRED
            FOR EACH ROW WHEN (audit.note_change()) EXECUTE FUNCTION audit.record_commit()', created.object_identity);
        IF created.schema_name = 'dbo' THEN
            EXECUTE format('CREATE TRIGGER audit_write AFTER INSERT OR UPDATE OR DELETE ON %s
                FOR EACH ROW EXECUTE FUNCTION audit.record_write()', created.object_identity);
        ELSIF created.object_identity = 'public.lsnflow_offsets' THEN
            CREATE TRIGGER audit_rebuild AFTER DELETE ON public.lsnflow_offsets FOR EACH ROW EXECUTE FUNCTION audit.record_rebuild();
        END IF;
    END LOOP;
END $$;

CREATE EVENT TRIGGER attach ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION audit.attach();

package syntax

import (
	"strings"
	"unicode/utf8"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	wordToken
	quotedToken // a bracketed or double-quoted identifier
	variableToken
	numberToken
	stringToken
	unicodeToken
	binaryToken
	symbolToken
)

type token struct {
	kind       tokenKind
	text       string
	keyword    string // a word in upper case, a symbol or a number
	start, end int
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isWordPart(c byte) bool {
	return isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'z' || c >= utf8.RuneSelf || strings.IndexByte("_#@$", c) >= 0
}

// scan returns the token at or after an offset.
func scan(sql string, at int) token {
	at = skipBlank(sql, at)
	rest := sql[at:]
	span := func(from int, belongs func(byte) bool) int {
		for from < len(rest) && belongs(rest[from]) {
			from++
		}
		return from
	}
	t, size := token{kind: symbolToken, start: at}, 1
	switch {
	case rest == "":
		t.kind, size = endToken, 0
	case rest[0] == '\'':
		return scanQuoted(sql, at, 1, '\'', stringToken)
	case strings.HasPrefix(rest, "N'"):
		return scanQuoted(sql, at, 2, '\'', unicodeToken)
	case rest[0] == '[':
		return scanQuoted(sql, at, 1, ']', quotedToken)
	case rest[0] == '"':
		return scanQuoted(sql, at, 1, '"', quotedToken)
	case strings.HasPrefix(rest, "0x"), strings.HasPrefix(rest, "0X"):
		t.kind, size = binaryToken, span(2, func(c byte) bool { return isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'f' })
	case isDigit(rest[0]), rest[0] == '.' && len(rest) > 1 && isDigit(rest[1]):
		t.kind, size = numberToken, span(0, func(c byte) bool { return isDigit(c) || c == '.' })
		if size+1 < len(rest) && rest[size]|0x20 == 'e' && strings.IndexByte("+-0123456789", rest[size+1]) >= 0 {
			size = span(size+2, isDigit)
		}
	case rest[0] == '@':
		t.kind, size = variableToken, span(0, isWordPart)
	case isWordPart(rest[0]) && rest[0] != '$':
		t.kind, size = wordToken, span(0, isWordPart)
	case len(rest) > 1 && (rest[:2] == "<>" || rest[1] == '=' && strings.IndexByte("<>!", rest[0]) >= 0):
		size = 2
	}
	t.text, t.end = rest[:size], at+size
	if t.kind == wordToken || t.kind == symbolToken || t.kind == numberToken {
		t.keyword = strings.ToUpper(t.text)
	}
	return t
}

// continuations joins the lines of a string that end with a backslash.
var continuations = strings.NewReplacer("\\\r\n", "", "\\\n", "")

func scanQuoted(sql string, start, opening int, quote byte, kind tokenKind) token {
	for at := start + opening; ; at++ {
		next := strings.IndexByte(sql[at:], quote)
		if next < 0 {
			value.Raise(105, "Unclosed quotation mark after the character string '%.40s'.", sql[start+opening:])
		}
		if at += next + 1; at == len(sql) || sql[at] != quote {
			text := strings.ReplaceAll(sql[start+opening:at-1], string([]byte{quote, quote}), string(quote))
			if quote == '\'' && strings.Contains(text, `\`) {
				text = continuations.Replace(text)
			}
			return token{kind: kind, text: text, start: start, end: at}
		}
	}
}

func skipBlank(sql string, at int) int {
	for depth := 0; at < len(sql); at++ {
		switch rest := sql[at:]; {
		case strings.HasPrefix(rest, "/*"):
			depth, at = depth+1, at+1
		case depth > 0 && strings.HasPrefix(rest, "*/"):
			depth, at = depth-1, at+1
		case depth > 0 && len(rest) == 1:
			value.Raise(113, "Missing end comment mark '*/'.")
		case depth > 0, rest[0] <= ' ':
		case strings.HasPrefix(rest, "--"):
			line, _, _ := strings.Cut(rest, "\n")
			line, _, _ = strings.Cut(line, "\r")
			at += len(line) - 1
		default:
			return at
		}
	}
	return at
}

// reserved holds T-SQL's reserved words, which are names only when quoted.
var reserved = func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq(`ADD ALL ALTER AND ANY AS ASC AUTHORIZATION BACKUP BEGIN BETWEEN BREAK BROWSE BULK BY
		CASCADE CASE CHECK CHECKPOINT CLOSE CLUSTERED COALESCE COLLATE COLUMN COMMIT COMPUTE CONSTRAINT CONTAINS CONTINUE
		CONVERT CREATE CROSS CURRENT CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER CURSOR DATABASE DBCC
		DEALLOCATE DECLARE DEFAULT DELETE DENY DESC DISTINCT DISTRIBUTED DOUBLE DROP ELSE END ERRLVL ESCAPE EXCEPT EXEC
		EXECUTE EXISTS EXIT EXTERNAL FETCH FILE FILLFACTOR FOR FOREIGN FREETEXT FROM FULL FUNCTION GOTO GRANT GROUP HAVING
		HOLDLOCK IDENTITY IDENTITY_INSERT IDENTITYCOL IF IN INDEX INNER INSERT INTERSECT INTO IS JOIN KEY KILL LEFT LIKE
		LINENO MERGE NATIONAL NOCHECK NONCLUSTERED NOT NULL NULLIF OF OFF OFFSETS ON OPEN OPTION OR ORDER OUTER OVER
		PERCENT PIVOT PLAN PRIMARY PRINT PROC PROCEDURE PUBLIC RAISERROR READ READTEXT RECONFIGURE REFERENCES REPLICATION
		RESTORE RESTRICT RETURN REVERT REVOKE RIGHT ROLLBACK ROWCOUNT ROWGUIDCOL RULE SAVE SCHEMA SELECT SESSION_USER SET
		SETUSER SHUTDOWN SOME STATISTICS SYSTEM_USER TABLE TABLESAMPLE TEXTSIZE THEN TO TOP TRAN TRANSACTION TRIGGER
		TRUNCATE TRY_CONVERT TSEQUAL UNION UNIQUE UNPIVOT UPDATE UPDATETEXT USE USER VALUES VARYING VIEW WAITFOR WHEN
		WHERE WHILE WITH WRITETEXT`) {
		words[word] = true
	}
	return words
}()

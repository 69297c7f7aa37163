package ledger

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/backstop/backstop/internal/testenv"
)

// A site makes empty places for ledgers in one kind of database.
type site struct {
	server *testenv.Server // nil for SQLite
	made   int
}

// onBoth runs test on SQLite and on a PostgreSQL of its own.
func onBoth(t *testing.T, test func(*testing.T, *site)) {
	t.Run("sqlite", func(t *testing.T) { test(t, &site{}) })
	t.Run("postgres", func(t *testing.T) { test(t, &site{server: testenv.Postgres(t)}) })
}

// place returns the address of a ledger that does not exist yet.
func (s *site) place(t testing.TB) string {
	t.Helper()
	if s.server == nil {
		return filepath.Join(t.TempDir(), "backstop.db")
	}
	s.made++
	execute(t, s.server.URL, fmt.Sprintf("CREATE SCHEMA s%d", s.made))
	return fmt.Sprintf("%s&search_path=s%d", s.server.URL, s.made)
}

// connect reaches a ledger's database as another program would.
func connect(t testing.TB, where string) *sql.DB {
	t.Helper()
	driver := "sqlite"
	if strings.HasPrefix(where, "postgres://") {
		driver = "pgx"
	}
	db, err := sql.Open(driver, where)
	check(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func execute(t testing.TB, where, statements string) {
	t.Helper()
	db := connect(t, where)
	defer db.Close()
	_, err := db.Exec(statements)
	check(t, err)
}

func open(t testing.TB, where string) *Ledger {
	t.Helper()
	l, err := Open(t.Context(), where)
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

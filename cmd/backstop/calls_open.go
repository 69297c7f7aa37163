package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/backstop/backstop/tool"
	"github.com/backstop/backstop/tool/ledger"
)

const defaultLedger = "backstop.db"

// loadTools reads the tools' config from a file, or from none if path is empty.
// The default ledger is beside the file, or else in the user's config folder:
// never in the working folder, which an MCP host chooses.
func loadTools(path string) (cfg tool.Config, err error) {
	if path == "" {
		dir, err := userLedgerDir()
		return tool.Config{Ledger: filepath.Join(dir, defaultLedger)}, err
	}
	if cfg, err = tool.Load(path); err == nil && cfg.Ledger == "" {
		cfg.Ledger = filepath.Join(filepath.Dir(path), defaultLedger)
	}
	return cfg, err
}

func userLedgerDir() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("no place for the ledger: %w; name one in a config file, and pass --config", err)
	}
	return filepath.Join(dir, "backstop"), nil
}

// openBox returns a box on cfg's ledger, which it creates if need be. Close the
// ledger on every clean exit, or the latest results count as undelivered.
func openBox(ctx context.Context, cfg tool.Config) (*tool.Box, *ledger.Ledger, error) {
	// Only our own folder is made: any other that is missing may be a lost volume.
	if dir, err := userLedgerDir(); err == nil && dir == filepath.Dir(cfg.Ledger) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, nil, err
		}
	}
	// A result that is in the client's pipe survives this process, so little more
	// need be outlived. A longer time would swallow more deliberate repeats.
	return openBoxWith(ctx, cfg, ledger.Options{SeenAfter: 100 * time.Millisecond})
}

func openBoxWith(ctx context.Context, cfg tool.Config, o ledger.Options) (*tool.Box, *ledger.Ledger, error) {
	l, err := o.Open(ctx, cfg.Ledger)
	if err != nil {
		return nil, nil, err
	}
	cfg.Store = l
	box, err := tool.New(cfg)
	if err != nil {
		return nil, nil, errors.Join(err, l.Close())
	}
	return box, l, nil
}

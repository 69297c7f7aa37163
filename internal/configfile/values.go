package configfile

import "go.yaml.in/yaml/v3"

// Values returns the single values at a key path, in which "*" stands for every
// key or item. It is for a glance at another package's section, so it passes
// over whatever is malformed or names an unset variable.
func (f *File) Values(path ...string) []string {
	if f == nil {
		return nil
	}
	return f.decoder().values(f.sections, path)
}

func (d *decoder) values(entries []entry, path []string) (found []string) {
	for _, e := range entries {
		switch n := target(e.value); {
		case path[0] != "*" && path[0] != e.name:
		case len(path) > 1:
			inner, _ := d.entries(n, 0)
			found = append(found, d.values(inner, path[1:])...)
		case n.Kind == yaml.ScalarNode:
			if text, err := expand(unmask(n.Value)); err == nil {
				found = append(found, text)
			}
		}
	}
	return found
}

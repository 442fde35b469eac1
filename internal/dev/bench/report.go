package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"slices"
	"text/tabwriter"
)

// figure is the values that one name took, run by run, or the reason why it has none.
type figure struct {
	name    string
	runs    []float64
	stopped string
}

// report holds the figures in the order of their first runs.
type report struct{ figures []*figure }

func (r *report) find(name string) *figure {
	at := slices.IndexFunc(r.figures, func(f *figure) bool { return f.name == name })
	if at < 0 {
		at, r.figures = len(r.figures), append(r.figures, &figure{name: name})
	}
	return r.figures[at]
}

func (r *report) add(name string, value float64) {
	f := r.find(name)
	f.runs = append(f.runs, value)
	log.Printf("  %s %g", name, rounded(value))
}

func (r *report) median(name string) float64 { return quantile(r.find(name).runs, 0.5) }

// addRatio divides the medians of two figures.
func (r *report) addRatio(name, numerator, denominator string) {
	r.add(name, r.median(numerator)/r.median(denominator))
}

// addNull reports a figure whose peer could not run.
func (r *report) addNull(name string, cause error) {
	r.find(name).stopped = cause.Error()
	log.Printf("  %s null: %v", name, cause)
}

// peerError is a failure of Debezium's, which leaves a null and does not fail the benchmark.
type peerError struct{ error }

// excusePeer makes a peerError the reason for each of the named figures that has no value. It returns any other error.
func (r *report) excusePeer(err error, names ...string) error {
	peer, stopped := errors.AsType[peerError](err)
	if !stopped {
		return err
	}
	for _, name := range names {
		if len(r.find(name).runs) == 0 {
			r.addNull(name, peer)
		}
	}
	return nil
}

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	low := int(whole)
	return sorted[low] + part*(sorted[min(low+1, len(sorted)-1)]-sorted[low])
}

func rounded(value float64) float64 {
	if value >= 100 {
		return math.Round(value)
	}
	return math.Round(value*100) / 100
}

func (r *report) print(w io.Writer, asJSON bool) error {
	if asJSON {
		return r.printJSON(w)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, f := range r.figures {
		switch len(f.runs) {
		case 0:
			fmt.Fprintf(table, "%s\tnull\t%s\n", f.name, f.stopped)
		case 1:
			fmt.Fprintf(table, "%s\t%g\t\n", f.name, rounded(f.runs[0]))
		default:
			fmt.Fprintf(table, "%s\t%g\t%g to %g in %d runs\n", f.name, rounded(quantile(f.runs, 0.5)),
				rounded(slices.Min(f.runs)), rounded(slices.Max(f.runs)), len(f.runs))
		}
	}
	return table.Flush()
}

// printJSON gives each name its median or null. "runs" has the values behind the medians, and "stopped" the reason
// for each null.
func (r *report) printJSON(w io.Writer) error {
	runs, stopped := map[string][]float64{}, map[string]string{}
	object := map[string]any{"runs": runs, "stopped": stopped}
	for _, f := range r.figures {
		if len(f.runs) == 0 {
			object[f.name], stopped[f.name] = nil, f.stopped
			continue
		}
		object[f.name] = rounded(quantile(f.runs, 0.5))
		if len(f.runs) > 1 {
			for _, value := range f.runs {
				runs[f.name] = append(runs[f.name], rounded(value))
			}
		}
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(object)
}

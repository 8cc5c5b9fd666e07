package main

import (
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

func newStepPlot() *plot.Plot {
	p := plot.New()
	p.Title.Text = "One step, from the write to the last ACK: median, and up to p99"
	p.X.Label.Text = "Rollouts x proxies"
	p.Y.Label.Text = "milliseconds"
	p.Y.Scale = plot.LogScale{}
	p.Y.Tick.Marker = plot.LogTicks{Prec: -1}
	p.Legend.Top = true
	p.Legend.Left = true
	return p
}

// chart draws the step case, if it ran: each server's median at each size, with a line up to its p99.
func (r *report) chart(path string) error {
	p := newStepPlot()
	var sizes []string
	for i, server := range []struct {
		name  string
		shape draw.GlyphDrawer
		color color.RGBA
	}{
		{ours, draw.CircleGlyph{}, color.RGBA{0, 114, 178, 255}},
		{"floor", draw.BoxGlyph{}, color.RGBA{110, 110, 110, 255}},
		{"baseline", draw.PyramidGlyph{}, color.RGBA{213, 94, 0, 255}},
	} {
		var points struct {
			plotter.XYs
			plotter.YErrors
		}
		for _, row := range r.Rows {
			if row.Case != "step" || row.Subject != server.name {
				continue
			}
			if !slices.Contains(sizes, row.Size.String()) {
				sizes = append(sizes, row.Size.String())
			}
			median := row.Figures[0].Value
			p99 := row.Figures[1].Value
			// Each server is shifted a little, so that their marks do not overlap.
			x := float64(slices.Index(sizes, row.Size.String())) + 0.15*float64(i-1)
			points.XYs = append(points.XYs, plotter.XY{X: x, Y: median})
			points.YErrors = append(points.YErrors, struct{ Low, High float64 }{0, p99 - median})
		}
		if len(points.XYs) == 0 {
			continue
		}
		medians, err := plotter.NewScatter(points)
		if err != nil {
			return err
		}
		tails, err := plotter.NewYErrorBars(points)
		if err != nil {
			return err
		}
		medians.GlyphStyle = draw.GlyphStyle{Color: server.color, Radius: 4, Shape: server.shape}
		tails.Color = server.color
		p.Add(tails, medians)
		p.Legend.Add(server.name, medians)
	}
	if len(sizes) == 0 {
		return nil
	}
	p.NominalX(sizes...)
	p.X.Min = -0.5
	p.X.Max = float64(len(sizes)) - 0.5
	p.Y.Min = math.Pow(10, math.Floor(math.Log10(p.Y.Min)))
	p.Y.Max = math.Pow(10, math.Ceil(math.Log10(p.Y.Max)))
	return p.Save(20*vg.Centimeter, 11*vg.Centimeter, path)
}

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollout-xds/rollout-xds/internal/inspect"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// manifestFlags name the input of the offline commands, and take serve's flags that shape the routes.
type manifestFlags struct {
	files     []string
	config    string
	namespace string
	ignore    []string
	gateways  gatewayFlags
	output    outputFlag
}

func (f *manifestFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.files, "filename", "f", nil,
		"a `FILE` or folder of manifests, or - for stdin; repeatable")
	cmd.Flags().StringVar(&f.config, "config", "",
		"the server's `FILE` of settings per gateway (default: those of a rendered chart among the manifests)")
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "default", "the `NAMESPACE` of objects that name none")
	cmd.Flags().StringSliceVar(&f.ignore, "ignore", nil, "leave out the Problems with this `CODE`; repeatable")
	completeFlag(cmd, "ignore", inspect.Codes()...)
	// These fail only for a flag that does not exist.
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml", "json")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	f.gateways.register(cmd)
	f.output.register(cmd)
}

// load reads the input, and applies --ignore to it. check calls read instead, as it counts what is ignored.
func (f *manifestFlags) load(cmd *cobra.Command) (*inspect.Input, error) {
	in, options, err := f.read(cmd)
	if err != nil || len(options.Ignore) == 0 {
		return in, err
	}
	return in.Ignoring(options), nil
}

func (f *manifestFlags) read(cmd *cobra.Command) (*inspect.Input, inspect.CheckOptions, error) {
	ignore, err := f.ignoredCodes()
	if err != nil {
		return nil, inspect.CheckOptions{}, err
	}
	in, err := f.input(cmd)
	if err != nil {
		return nil, inspect.CheckOptions{}, err
	}
	istio, err := f.gateways.istioOptions()
	return in, inspect.CheckOptions{IstioGateways: istio.Workloads, Ignore: ignore}, err
}

func (f *manifestFlags) ignoredCodes() (codes []input.Code, err error) {
	for _, code := range f.ignore {
		if !slices.Contains(inspect.Codes(), code) {
			fix := spelling.DidYouMean(code, inspect.Codes(), "give the word that follows error or warning in a message")
			return nil, usagef("--ignore %q: no Problem has this code; %s", code, fix)
		}
		codes = append(codes, input.Code(code))
	}
	return codes, nil
}

func (f *manifestFlags) input(cmd *cobra.Command) (*inspect.Input, error) {
	checksSettings := cmd.Name() == "check" && f.config != ""
	if len(f.files) == 0 && !checksSettings {
		return nil, usagef("name the manifests with -f FILE, -f FOLDER or -f -")
	}
	if len(validation.IsDNS1123Label(f.namespace)) > 0 {
		return nil, usagef("--namespace %q: a namespace has only lower-case letters, digits and dashes", f.namespace)
	}
	in := inspect.Read(f.files, cmd.InOrStdin(), f.namespace)
	if err := adoptGatewayFlags(cmd, in.ServerArgs()); err != nil {
		return nil, fmt.Errorf("the arguments of the chart's server: %w", err)
	}
	options, err := f.gateways.options()
	if err != nil {
		return nil, err
	}
	in.Configure(f.config, options)
	return in, nil
}

// adoptGatewayFlags takes from a server's arguments each gateway flag that the command line does not give.
func adoptGatewayFlags(cmd *cobra.Command, args []string) error {
	var server cobra.Command
	new(gatewayFlags).register(&server)
	flags := server.Flags()
	flags.ParseErrorsAllowlist.UnknownFlags = true
	return flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if own := cmd.Flags().Lookup(flag.Name); !own.Changed {
			return own.Value.Set(value)
		}
		return nil
	})
}

// noFileArgs refuses arguments, which are most likely files that lack their -f.
func noFileArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("each file or folder needs a -f of its own: did you mean -f %s?",
			strings.Join(args, " -f "))
	}
	return nil
}

func registerStep(cmd *cobra.Command, stage *inspect.Stage) {
	cmd.Flags().TextVar(stage, "step", inspect.AsWritten,
		"the `STEP` to look at: its index from 0, or before, promoted or aborted "+
			"(default: the manifests' status, else before)")
	completeFlag(cmd, "step", "before", "0", "promoted", "aborted")
}

// stepError blames a missing step on a file that cannot be read, if there is one.
func stepError(cmd *cobra.Command, in *inspect.Input, stage inspect.Stage, err error) error {
	if !errors.Is(err, inspect.ErrNoSuchStep) {
		return err
	}
	if err := reportProblems(cmd, in.Unread()); err != nil {
		return err
	}
	return usagef("--step %s: %w", stage, err)
}

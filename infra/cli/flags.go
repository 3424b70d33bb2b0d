package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sluice/infra/config"
)

const settingsHint = `
Each setting is a flag and a variable (--batch-rows, SLUICE_BATCH_ROWS).
For all of them, run: sluice help settings
`

// settingFlag keeps a flag's text as it is, so that config can list all wrong
// values at once, and no parser's error can quote a secret.
type settingFlag struct {
	name    string
	setting config.Setting
	values  config.Values
}

func (f settingFlag) String() string { return "" }
func (f settingFlag) Type() string   { return f.setting.Kind() }

func (f settingFlag) Set(text string) error {
	if earlier := f.values[f.name]; earlier != "" && f.Type() == "list" && f.name == f.setting.Name {
		text = earlier + "," + text
	}
	f.values[f.name] = text
	return nil
}

// bind makes a flag set the setting of that name.
func (s *session) bind(flags *pflag.FlagSet, flag, name, usage string) *pflag.Flag {
	setting, _ := s.catalog.Find(name)
	added := flags.VarPF(settingFlag{name, setting, s.sources.Flags}, flag, "", usage)
	if setting.IsSwitch() {
		added.NoOptDefVal = "true"
	}
	return added
}

// addSettingFlags gives every command a flag for each setting. Help shows only
// those that are needed, or they would bury a command's own.
func (s *session) addSettingFlags(root *cobra.Command, args []string) {
	names := s.catalog.Names()
	// A family has no end, so its flags are made as they are met.
	for _, arg := range args {
		flag, _, _ := strings.Cut(arg, "=")
		if flag, ok := strings.CutPrefix(flag, "--"); ok {
			if setting, _ := s.catalog.Find(config.Name(flag)); setting.Family && root.PersistentFlags().Lookup(flag) == nil {
				s.bind(root.PersistentFlags(), flag, config.Name(flag), "").Hidden = true
			}
		}
	}
	for _, name := range names {
		setting, _ := s.catalog.Find(name)
		summary, _, _ := strings.Cut(setting.Desc, ". ")
		flag := s.bind(root.PersistentFlags(), config.Flag(name), name, strings.TrimSuffix(strings.ReplaceAll(summary, "`", ""), "."))
		// Completion offers no hidden flag.
		completing := len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd)
		flag.Hidden = !completing && (!setting.Needed || name != setting.Name)
		if len(setting.OneOf) > 0 {
			// It fails only for a flag that is missing or has one already.
			_ = root.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(setting.OneOf, cobra.ShellCompDirectiveNoFileComp))
		}
	}
	root.SetFlagErrorFunc(suggestFlag)
}

// suggestFlag adds the nearest flag to the error for an unknown one.
func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var known []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, config.Name(flag.Name)) })
	return fmt.Errorf("%w. The nearest is --%s", err, config.Flag(config.Nearest(unknown.GetSpecifiedName(), known)))
}

// settingsTopic is `sluice help settings`.
func settingsTopic() *cobra.Command {
	topic := &cobra.Command{Use: "settings", Short: "Every setting, as a flag and a variable"}
	topic.SetHelpFunc(func(cmd *cobra.Command, _ []string) { fmt.Fprint(cmd.OutOrStdout(), config.NewCatalog().Help()) })
	return topic
}

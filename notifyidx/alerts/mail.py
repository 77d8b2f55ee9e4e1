"""Sends matches by SMTP."""

import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid

from notifyidx.alerts.reading import MatchHit
from notifyidx.alerts.targets import TIMEOUT_SECONDS, Refused
from notifyidx.catalog.alerts import Alert
from notifyidx.config.alerts import Mail
from notifyidx.config.secret_files import read_secret
from notifyidx.model.errors import Unavailable

_SUBJECT_QUERY_LENGTH = 120


def send_mail(mail: Mail, alert: Alert, hits: list[MatchHit]) -> None:
    message = _compose(mail, alert, hits)
    try:
        with closing(_connect(mail)) as server:
            if mail.security == "starttls":
                server.starttls(context=ssl.create_default_context(cafile=mail.ca_file))
            if mail.username is not None and mail.password_file is not None:
                server.login(mail.username, read_secret(mail.password_file))
            server.send_message(message, mail.sender, [alert.recipient or ""])
            # It has been accepted, whatever becomes of the farewell.
            with suppress(OSError):
                server.quit()
    except (smtplib.SMTPRecipientsRefused, smtplib.SMTPDataError) as error:
        raise Refused(f"the server refuses mail for {alert.recipient}: {error}") from error
    except (OSError, ValueError) as error:
        raise Unavailable(f"the server {mail.host}: {error}") from error


def _connect(mail: Mail) -> smtplib.SMTP:
    if mail.security == "tls":
        context = ssl.create_default_context(cafile=mail.ca_file)
        return smtplib.SMTP_SSL(*mail.address(), timeout=TIMEOUT_SECONDS, context=context)
    return smtplib.SMTP(*mail.address(), timeout=TIMEOUT_SECONDS)


def _compose(mail: Mail, alert: Alert, hits: list[MatchHit]) -> EmailMessage:
    message = EmailMessage(SMTP)
    # The library would decode an encoded word in the query, line breaks and all.
    query = _one_line(alert.query)[:_SUBJECT_QUERY_LENGTH].replace("=?", "= ?")
    message["Subject"] = f"{len(hits)} new match{'' if len(hits) == 1 else 'es'} for: {query}"
    message["From"] = mail.sender
    message["To"] = alert.recipient
    message["Date"] = formatdate()
    message["Message-ID"] = make_msgid(domain=mail.sender.partition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    paragraphs = [
        "\n".join(map(_one_line, (hit.title, hit.link or hit.path or hit.url, hit.snippet)))
        for hit in hits
    ]
    ending = f"To stop these: notifyidx alert remove {alert.id}\n"
    message.set_content("\n\n".join([*paragraphs, ending]), cte="quoted-printable")
    return message


def _one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
